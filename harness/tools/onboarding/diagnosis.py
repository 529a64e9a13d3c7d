"""Defines one line of `doctor`'s report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    name: str
    result: Literal["ok", "warning", "problem"]
    detail: str
    hint: str | None = None
    output: str | None = None
