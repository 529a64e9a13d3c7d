"""Tells a picture by its first bytes."""

import re

_SIGNATURES = {".png": rb"\x89PNG\r\n\x1a\n", ".jpeg": rb"\xff\xd8\xff", ".webp": rb"(?s)RIFF....WEBP"}


def suffix_of(data: bytes) -> str | None:
    return next((suffix for suffix, start in _SIGNATURES.items() if re.match(start, data)), None)
