"""From the bytes that someone wrote to a model, or to an error that names the file and the line."""

from harness.model.base.documents.parsing import LARGEST, Source, as_text, at, decode, language_of, parse, strict_json
from harness.model.base.documents.validating import Misplaced, read, validate

__all__ = [
    "LARGEST",
    "Misplaced",
    "Source",
    "as_text",
    "at",
    "decode",
    "language_of",
    "parse",
    "read",
    "strict_json",
    "validate",
]
