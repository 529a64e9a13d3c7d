"""Turns a file's bytes into a model, or into an error that names the file and the line."""

from harness.model.base.documents.parsing import (
    LARGEST,
    Source,
    decode,
    decode_lossily,
    detect_language,
    locate,
    parse,
    parse_strict_json,
)
from harness.model.base.documents.validating import LocatedError, read, validate

__all__ = [
    "LARGEST",
    "LocatedError",
    "Source",
    "decode",
    "decode_lossily",
    "detect_language",
    "locate",
    "parse",
    "parse_strict_json",
    "read",
    "validate",
]
