"""Escapes untrusted text for a forge, where markup renders, a name notifies someone and a keyword closes an issue."""

import re

from harness.model.base.text import code_span, one_line, sanitize

_JOINER = "\u2060"
"""Invisible, and enough to stop a forge from seeing a mention or a link."""
_CLOSING = re.compile(
    r"(?i)\b((?:clos|fix|resolv|reopen)(?:e|es|ed|s|ing)?\b[:\s]*)(?=[(\[]?(?:[\w.-]+/[\w.-]+)?[#!]\d|GH-\d|https?:)"
)
_SWITCHES = re.compile(
    r"(?i)\[(?=(?:skip|no)[ -](?:ci|actions)\]|(?:ci|actions)[ -]skip\])|(?<=skip)(?=-checks:)|^\[?W(?=IP[]:])"
)


def disarm_keywords(text: str) -> str:
    """Disable mentions, issue-closing keywords and CI switches in plain text, such as a title or commit message."""
    return re.sub(r"@(?=\w)", f"@{_JOINER}", _disarm_actions(text))


def disarm_commands(text: str) -> str:
    """Do the same for a text that stays in history, where a decorator or a package must still be found by its name.

    A mention is put in backticks, in which a forge notifies no one.
    """
    return re.sub(r"(`[^`\n]*`)|(?<![\w.])@\w[\w/-]*", lambda found: found[1] or f"`{found[0]}`", _disarm_actions(text))


def _disarm_actions(text: str) -> str:
    text = _CLOSING.sub(lambda keyword: f"{keyword[1].rstrip()} issue ", sanitize(text))
    return _SWITCHES.sub(lambda found: found[0] + _JOINER, text)


def prose(text: str, limit: int = 2000) -> str:
    """Return one line of Markdown that renders as the text itself."""
    line = disarm_keywords(one_line(text, limit))
    line = re.sub(r"(?i)\[(?=\[)|[#!](?=\d)|:(?=[\w/+-])|www(?=\.)|\bGH(?=-\d)", lambda found: found[0] + _JOINER, line)
    return re.sub(r"[\\`*_\[\]<>|~&$#]|^[-+=]|^\d+[.)]", lambda m: f"{m[0][:-1]}\\{m[0][-1]}", line)


def code(text: str, limit: int = 300) -> str:
    """Return the text as a code span that can also stand in a table."""
    line = (
        disarm_keywords(one_line(text, limit))
        .replace("[[", f"[{_JOINER}[")
        .replace("\\|", f"\\{_JOINER}|")
        .replace("|", "\\|")
    )
    return code_span(line)
