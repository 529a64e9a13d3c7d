"""Which values are secrets, and keeping them out of what is stored."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|PASSPHRASE|CREDENTIALS?|AUTH|DSN|WEBHOOK|PAT)$|SECRET_|WEBHOOK_URL"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export\s+)?(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")
_PROSE = frozenset(
    {
        "text",
        "output",
        "detail",
        "summary",
        "reason",
        "why",
        "result",
        "evidence",
        "advice",
        "question",
        "answer",
        "error",
    }
    | {"title", "brief", "criteria"}
)
"""The fields of a record that hold anyone's words. Ids, paths and hashes must stay as they are."""


def secrets_in(variables: Mapping[str, str], also: Iterable[str] = ()) -> dict[str, str]:
    """Each value with its variable's name. `also` names variables that are secret whatever they look like."""
    found = {value: name for name in also if len(value := variables.get(name, "")) >= 4}
    for name, value in variables.items():
        if (
            _SECRET_NAME.search(name.upper())
            and not name.upper().endswith(("PUBLIC_KEY", "COMPAT"))
            and _could_be(value)
        ):
            found[value] = name
        found |= {
            each: name
            for password in _URL_PASSWORD.findall(value)
            for each in (password, unquote(password))
            if _could_be(each)
        }
    return found


def assignments(text: str) -> dict[str, str]:
    """The variables of a file such as `.env`."""
    return {name: "".join(values) for name, *values in _ASSIGNMENT.findall(text)}


def _could_be(value: str) -> bool:
    """Replacing a value such as "postgres" or "created_at" everywhere would ruin the text, and protect nothing."""
    is_plain = (len(value) < 16 and re.fullmatch(r"[A-Za-z_.-]+", value)) or re.fullmatch(
        r"[0-9]{1,11}|[/~][\w./-]*[./][\w-]+", value
    )
    return len(value) >= 8 and not is_plain


class Secrets:
    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}
        self._exempt: frozenset[str] = frozenset()

    def exempt(self, names: Iterable[str]) -> None:
        self._exempt = frozenset(names)
        self.learn({})

    def learn(self, values: Mapping[str, str]) -> None:
        forms = {form.encode(errors="replace"): name for value, name in values.items() for form in _forms(value)}
        # Longest first, since one may hold another. Replaced whole, since other threads are reading it.
        known = sorted((self._names | forms).items(), key=lambda item: -len(item[0]))
        self._names = {value: name for value, name in known if name not in self._exempt}

    def redact(self, data: bytes) -> bytes:
        """JSON stays JSON, whether it is all of the data or a line of it."""
        if not any(value in data for value in self._names):
            return data
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(data), dict | list):
                return json.dumps(self._in_strings(document)).encode() + data[len(data.rstrip()) :]
        lines = data.splitlines(keepends=True)
        return b"".join(map(self.redact, lines)) if len(lines) > 1 else self._replace(data)

    def _in_strings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._in_strings(key): self._in_strings(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._in_strings, value))
        return self._replace(value.encode(errors="replace")).decode() if isinstance(value, str) else value

    def _replace(self, data: bytes) -> bytes:
        for value, name in self._names.items():
            data = data.replace(value, f"[redacted {name}]".encode(errors="replace"))
        return data

    def redact_prose(self, record: Any, is_prose: bool = False) -> Any:
        """For the JSON value of a record."""
        if isinstance(record, dict):
            return {key: self.redact_prose(value, key in _PROSE) for key, value in record.items()}
        if isinstance(record, list):
            return [self.redact_prose(each, is_prose) for each in record]
        return self._in_strings(record) if is_prose else record

    def are_in(self, text: str) -> bool:
        data = text.encode(errors="replace")
        return any(value in data for value in self._names)


def _forms(value: str) -> Iterator[str]:
    """As it is, inside JSON and inside a URL. Each long line of a key counts by itself."""
    for each in (value, *(line for line in value.splitlines() if len(line) >= 12 and "-----" not in line)):
        yield from (
            each,
            json.dumps(each)[1:-1],
            json.dumps(each, ensure_ascii=False)[1:-1],
            quote(each, safe="", errors="replace"),
        )
