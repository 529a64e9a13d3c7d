"""What a model provider's HTTP error calls for."""

from harness.agents.adapters.protocol import FailureKind


def classify_status(status: int) -> FailureKind:
    if status in (401, 402, 403):
        return "account"
    return "outage" if status in (408, 409, 425, 429) or status >= 500 else "setup"
