"""Recognises an image's format by its first bytes."""

import re

_SIGNATURES = {".png": rb"\x89PNG\r\n\x1a\n", ".jpeg": rb"\xff\xd8\xff", ".webp": rb"(?s)RIFF....WEBP"}


def detect_image_suffix(data: bytes) -> str | None:
    """Return the file suffix for a PNG, JPEG or WebP image, or None for anything else."""
    return next((suffix for suffix, start in _SIGNATURES.items() if re.match(start, data)), None)
