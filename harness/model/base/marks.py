"""Names the files that no plan predicts, so that a footprint can hold them like any path."""

UNPREDICTED = "/unpredicted"
"""Stands for all the files of a task that gives no hint of them."""
UNFORESEEN = "/unforeseen"
"""Stands for the files that a task will change although its prediction lacks them."""
MARKS = frozenset({UNPREDICTED, UNFORESEEN})


def describe_overlap(path: str) -> str:
    return "files that no plan named" if path in MARKS else path


def describe_wait(path: str, behind: str) -> str:
    return f"waits for {describe_overlap(path)}, behind {behind}"
