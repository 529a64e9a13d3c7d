"""Defines the causes that code branches on, so that a sentence for people can be reworded freely.

A record keeps its cause beside its sentence. Storage format 1 has only the sentence, so a record without a cause is
given the one that its sentence meant then. The functions here are the only ones that do that.
"""

import re

from harness.model.base.fields import Exact, Model


class BuilderAsked(Model):
    """A builder stopped with a question, in these words."""

    text: str


class PullProblem(Model):
    """Something is wrong with the pull request of this number, or with one that has not been opened yet."""

    pull: int | None


class SetupFailure(Model):
    """A check never ran, because this service failed or, if it is None, the set-up command did."""

    service: Exact | None


class Replaced(Model):
    """A fact was superseded by another."""

    by: Exact


class SourceGone(Model):
    """A copy of a fact was retired, because the machine or folder that it came from no longer has it."""

    origin: Exact


def is_absent(cause: object) -> bool:
    """Tell whether to leave a cause out of a record's JSON, so that a record without one reads as it always has."""
    return cause is None


def read_question(kind: str, reason: str) -> BuilderAsked | PullProblem | None:
    if kind == "builder":
        return BuilderAsked(text=reason.partition(" asks: ")[2])
    found = re.match(r"pull request #(\d+) |its pull request ", reason)
    return PullProblem(pull=int(found[1]) if found[1] else None) if found else None


def read_check(detail: str) -> SetupFailure | None:
    found = re.match(r"set-up |service (\S+) ", detail)
    return SetupFailure(service=found[1]) if found else None


def read_fact(why: str, origin: str | None) -> Replaced | SourceGone | None:
    if origin and why == "its source no longer has it":
        return SourceGone(origin=origin)
    found = re.fullmatch(r"replaced by (\S+)", why)
    return Replaced(by=found[1]) if found else None
