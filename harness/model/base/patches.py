"""Reads one file's patch, as git prints it."""

import re


def list_hunk_lines(patch: str) -> list[str]:
    """Return the lines below the headers. A file that changes its type has two patches, and so two headers."""
    return [line for part in patch.split("\ndiff --git ") for line in part.partition("\n@@")[2].split("\n")[1:]]


def list_changed_lines(patch: str, sign: str) -> list[str]:
    """Return the text of the lines that are added, for the sign `+`, or removed, for `-`."""
    return [line[1:] for line in list_hunk_lines(patch) if line.startswith(sign)]


def find_old_name(patch: str) -> str | None:
    """Return the path that the file was renamed from, or None."""
    found = re.search(r"(?m)^rename from (.*)", patch)
    return found[1] if found else None


def is_binary(patch: str) -> bool:
    return "\nBinary files " in patch
