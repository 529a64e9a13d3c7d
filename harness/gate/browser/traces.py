"""Redacts a Playwright trace: a zip of the page's requests, replies and snapshots."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, unquote_plus

from harness.model.base.secrets import Secrets, find_plain_passwords, find_secrets

_CREDENTIAL_HEADER = re.compile(r"(?i)cookie|authorization|authenticat|token|secret|api-?key|session|[cx]srf|signature")
_CREDENTIAL_FIELD = re.compile(
    r"(?i)(jwt|bearer|sess(ion)?[_-]?id|[cx]srf|verifier|assertion|samlresponse|signature)$"
    r"|^(session|sid|sig|refresh|access|ticket|otp|authorization|(auth|authorization|device)[_-]?code)$"
)
"""What sites call their credentials, besides the names that any secret may have."""
_PARAMETER = re.compile(r"[?#&](?=([\w.%\[\]-]+)=([^#&\s]+))")
_PART = re.compile(rb'(?is)content-disposition: *form-data; *name="([^"]*)"(?:\r\n[^\r\n]+)*\r\n\r\n(.*?)\r\n--')
"""A field of a multipart form, unless it is a file."""
_HEADER_LISTS = ("headers", "extraHTTPHeaders")
_HIDDEN = "[redacted]"
_EVENT_FILES = (".trace", ".network")


def redact_trace(trace: bytes, redact_known: Callable[[bytes], bytes]) -> bytes:
    """Take out the project's known secrets, and the credentials that the site and the browser exchanged.

    Cookies and credential headers lose their values. Those values, and those of fields that are named like secrets,
    are also taken out wherever else they occur, such as in the reply that issued them.
    """
    with zipfile.ZipFile(io.BytesIO(trace)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    found: list[tuple[str, str]] = []
    for name, data in files.items():
        if name.endswith(_EVENT_FILES):
            events = (_hide_credentials(json.loads(line), found) for line in data.splitlines() if line.strip())
            files[name] = "".join(f"{json.dumps(event)}\n" for event in events).encode()
        else:
            found += _read_fields(data)
    found += [parameter for _, value in found for parameter in _read_parameters(value)]
    found += [("token", value) for name, value in found if _CREDENTIAL_FIELD.search(name)]
    exchanged = Secrets()
    values = find_secrets(found) | find_plain_passwords(found)
    exchanged.learn(values | {quote_plus(value, errors="replace"): name for value, name in values.items()})
    redacted = io.BytesIO()
    with zipfile.ZipFile(redacted, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, exchanged.redact(redact_known(data)))
    return redacted.getvalue()


def _hide_credentials(value: Any, found: list[tuple[str, str]], key: str = "") -> Any:
    """Return an event without the values of its cookies and credential headers. Add its named values to `found`."""
    if isinstance(value, list):
        return [_hide_credentials(each, found, key) for each in value]
    if isinstance(value, str) and key in ("url", "frameUrl", "redirectURL"):
        found.append(("url", value))
    if isinstance(value, str) and key in ("text", "postData"):
        found += _read_fields(value.encode(errors="replace"))
    if not isinstance(value, dict):
        return value
    if isinstance(name := value.get("name"), str) and isinstance(text := value.get("value"), str):
        if key == "cookies" or (key in _HEADER_LISTS and _CREDENTIAL_HEADER.search(name)):
            if "cookie" not in name.lower() or key == "cookies":  # A cookie header's parts are listed beside it.
                found.append(("token", text.rpartition(" ")[2]))
            return value | {"value": _HIDDEN}
        found.append((name, text))
    if value.get("type") == "password":
        typed = {inner: value[inner] for inner in ("value", "__playwright_value_") if isinstance(value.get(inner), str)}
        found += [("password", each) for each in typed.values()]
        return value | {inner: _HIDDEN for inner, each in typed.items() if each}
    return {inner: _hide_credentials(each, found, inner) for inner, each in value.items()}


def _read_fields(body: bytes) -> list[tuple[str, str]]:
    """Return the named values of a body that is JSON or a form."""
    with suppress(ValueError, RecursionError):
        return list(_walk_fields(json.loads(body)))
    if re.fullmatch(rb"[!-~]+", body):
        return list(_read_parameters(f"?{body.decode()}"))
    return [(name.decode(errors="replace"), text.decode(errors="replace")) for name, text in _PART.findall(body)]


def _read_parameters(address: str) -> Iterator[tuple[str, str]]:
    """Yield the values in an address's query and fragment, as written and decoded. Only here is `code` OAuth's."""
    for name, value in _PARAMETER.findall(address):
        for form in (value, unquote_plus(value)):
            yield "auth_code" if name == "code" else unquote_plus(name).rstrip("]"), form


def _walk_fields(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for inner, each in value.items() if isinstance(value, dict) else ((name, each) for each in value):
            yield from _walk_fields(each, inner)
