"""Enforces a trial's cap on spending. What was spent is on disk at once, so an abandoned run still counts."""

import json
import threading
from pathlib import Path

from harness.model.records.reports import Usage
from harness.model.records.spend import Caps, Spend
from harness.system.process.files import write_atomically


class OutOfMoney(Exception):
    """An agent was refused for the trial's cap, so its run says nothing about its arm."""


class TrialBudget:
    def __init__(self, file: Path, caps: Caps) -> None:
        self._file, self._caps, self._lock = file, caps, threading.Lock()
        self.spent = Spend.model_validate(json.loads(file.read_bytes())) if file.exists() else Spend()

    @property
    def is_empty(self) -> bool:
        return self._caps.reached_by(self.spent) is not None

    def charge(self, usage: Usage) -> None:
        with self._lock:
            more = Spend(usd=usage.cost_usd or 0, tokens=usage.tokens, unpriced_attempts=usage.cost_usd is None)
            self.spent = self.spent.plus(more)
            write_atomically(self._file, self.spent.model_dump_json().encode())
