"""Recognises secret values, and redacts them from text."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

_CREDENTIAL = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD|(API|SECRET|ACCESS|PRIVATE)_?KEY)(_|$)")
_MAYBE_SECRET = re.compile(r"(KEY|PASS|CREDENTIALS?|AUTH|DSN|WEBHOOK|PAT)(_\d+)?$|WEBHOOK_URL")
_NO_SECRET = re.compile(
    r"(PUBLIC|PUBLISHABLE|SORT|PARTITION|PRIMARY|FOREIGN|CACHE|ROUTING|SHARD|RANGE|INDEX|OBJECT)_?KEY$|COMPAT$"
    r"|(?<!WEBHOOK)_(REGION|NAME|ARN|URL|URI|ENDPOINT|HOST|FILE|PATH|DIR|TYPE|HEADER|FIELD|PREFIX|MODEL|MODE|STORE)$"
    r"|_(ALGORITHM|ISSUER|AUDIENCE|SCOPES?|BACKEND|PROVIDER|TTL|EXPIRY|TIMEOUT|LENGTH|LIMIT|COUNT|VERSION|ENABLED)$"
)
"""Names of a database's keys, and of what only describes a secret."""
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SETTING = re.compile(
    r"""(?m)(?<![\w.-])([\w.-]{1,80})["']?[ \t]*[:=][ \t]*"""
    r"""(?:"([^"\n]*)"|'([^'\n]*)'|(?!//)([^\s"',;]+)(?=[,;]?(?:\s+#.*)?\s*$))"""
)
_PLACEHOLDERS = {"password", "postgres", "changeme", "required", "disabled", "optional", "undefined"}

Variables = Iterable[tuple[str, str]]


def find_secrets(variables: Variables, also: Collection[str] = ()) -> dict[str, str]:
    """Map each secret value to its variable's name.

    `also` names variables that are secret whatever they look like.
    """
    found = {}
    for name, value in variables:
        is_named_so = _is_named_like(name, _CREDENTIAL) or _is_named_like(name, _MAYBE_SECRET)
        if (name in also and len(value) >= 4) or (is_named_so and _could_be_secret(value)):
            found[value] = name
        found |= {password: name for password in _find_url_passwords(value) if _could_be_secret(password)}
    return found


def find_plain_passwords(variables: Variables) -> dict[str, str]:
    """Map to their names the credentials that are short or plain words, and so may be the project's words too."""
    found = {}
    for name, value in variables:
        for each in (*([value] if _is_named_like(name, _CREDENTIAL) else []), *_find_url_passwords(value)):
            is_long_enough = len(each) >= (8 if each.isalpha() or each.isdigit() else 6)
            if is_long_enough and not (
                _could_be_secret(each) or _is_a_reference(each) or each.lower() in _PLACEHOLDERS
            ):
                found[each] = name
    return found


def parse_settings(text: str) -> list[tuple[str, str]]:
    """Return the names and values in a settings file, such as JSON, TOML, INI or `.npmrc`."""
    return [(name, "".join(values)) for name, *values in _SETTING.findall(text)]


def _is_named_like(name: str, pattern: re.Pattern[str]) -> bool:
    name = re.sub(r"[.-]", "_", name.upper())
    return bool(pattern.search(name) and not _NO_SECRET.search(name))


def _find_url_passwords(value: str) -> list[str]:
    return [form for password in _URL_PASSWORD.findall(value) for form in (password, unquote(password))]


def _could_be_secret(value: str) -> bool:
    """Tell whether a value is unlike an ordinary word.

    Replacing "created_at" everywhere would ruin the text, and protect nothing.
    """
    is_plain = (len(value) < 16 and re.fullmatch(r"[A-Za-z_.-]+", value)) or re.fullmatch(r"[0-9]{1,11}", value)
    return len(value) >= 8 and not is_plain and not _is_a_reference(value)


def _is_a_reference(value: str) -> bool:
    """Tell whether a value only says where the secret is: in a file, or in another variable."""
    return bool(re.fullmatch(r"[/~][\w./-]*[./][\w-]+|\$\{[^}]*\}|\$[A-Z_]+", value))


class Secrets:
    """The secret values that are known so far, and the means to redact them."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}
        self._exempt: frozenset[str] = frozenset()

    def exempt(self, names: Iterable[str]) -> None:
        """Set the names of the variables whose values are not to count as secrets."""
        self._exempt = frozenset(names)
        self.learn({})

    def learn(self, values: Mapping[str, str]) -> None:
        """Add secrets, given as a map from each value to its name."""
        forms = {form.encode(errors="replace"): name for value, name in values.items() for form in _list_forms(value)}
        # Longest first, since one may hold another. Replaced whole, since other threads are reading it.
        known = sorted((self._names | forms).items(), key=lambda item: -len(item[0]))
        self._names = {value: name for value, name in known if name not in self._exempt}

    def redact(self, data: bytes) -> bytes:
        """Replace each secret with a mark that names it. JSON stays JSON, whether it is all of the data or one line."""
        if not any(value in data for value in self._names):
            return data
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(data), dict | list):
                return json.dumps(self._redact_strings(document)).encode() + data[len(data.rstrip()) :]
        lines = data.splitlines(keepends=True)
        return b"".join(map(self.redact, lines)) if len(lines) > 1 else self._replace(data)

    def _redact_strings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._redact_strings(key): self._redact_strings(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._redact_strings, value))
        return self.redact_text(value) if isinstance(value, str) else value

    def _replace(self, data: bytes) -> bytes:
        for value, name in self._names.items():
            data = data.replace(value, _make_mark(name))
        return data

    def redact_text(self, text: str) -> str:
        return self._replace(text.encode(errors="replace")).decode() if self.are_in(text) else text

    @property
    def forms(self) -> Mapping[bytes, str]:
        """Each way in which a secret may be written, with its name."""
        return self._names

    def find_secret_name(self, text: str) -> str | None:
        """Return the name of a secret that the text holds, or that has been redacted from it, or None."""
        data = text.encode(errors="replace")
        return next((name for value, name in self._names.items() if value in data or _make_mark(name) in data), None)

    def are_in(self, text: str) -> bool:
        """Tell whether the text holds any of the secrets."""
        data = text.encode(errors="replace")
        return any(value in data for value in self._names)


def _make_mark(name: str) -> bytes:
    return f"[redacted {name}]".encode(errors="replace")


def _list_forms(value: str) -> Iterator[str]:
    """Yield the ways to write a value: as it is, inside JSON and inside a URL.

    Each long line of a key counts by itself.
    """
    for each in (value, *(line for line in value.splitlines() if len(line) >= 12 and "-----" not in line)):
        yield from (
            each,
            json.dumps(each)[1:-1],
            json.dumps(each, ensure_ascii=False)[1:-1],
            quote(each, safe="", errors="replace"),
        )
