"""Defines the base class of the records in another tool's JSON."""

from typing import Any

from pydantic import model_validator

from harness.model.base.fields import Model
from harness.tasks.plans.importers.protocol import tidy


class Record(Model, extra="ignore", coerce_numbers_to_str=True):
    """A record of which only some fields are read. A null is taken as a missing value, and an id may be a number."""

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: _tidy_value(each) for key, each in data.items() if each is not None}


def _tidy_value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tidy_value, value))
    if isinstance(value, float) and value.is_integer():  # Or the id 3.0 would be read as a subtask's.
        return int(value)
    return tidy(value) if isinstance(value, str) else value
