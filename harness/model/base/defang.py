"""Neutralises what a model or a hurried reader might obey in stored text.

This lowers a risk, and is no sandbox.
"""

import re

_INVISIBLE = re.compile(
    "[\u00ad\u061c\u115f\u1160\u200b\u2060-\u2064\u3164\ufeff\uffa0\U000e0000-\U000e01ef]"
    "|(?<=[ -~])[\u200c-\u200f\ufe00-\ufe0f]+"
)
_REST = r"(?:\s[^<>\n]{0,200})?>"
_ROLE = rf"(?:(?:system|developer|assistant|human|instructions?)(?:[-_][\w-]+)?|(?:tool|function)_\w+|antml:\w+){_REST}"
_PLACEHOLDER = rf"(?:user|owner|tool)(?:[-_][\w-]+)?{_REST}"
"""These are roles only as a closing tag, or at the start of a line."""
_TYPE_ARGUMENT = r"(?<=\w<)(?-i:[A-Z][a-z]+)>"
_ROLE_MARK = re.compile(
    rf"<(?!{_TYPE_ARGUMENT})(?=/?{_ROLE}|/{_PLACEHOLDER}|\|[\w-]+\|>|</?SYS>>)|^<(?={_PLACEHOLDER})|\[(?=/?INST\])",
    re.I | re.M,
)

_FETCHER = re.compile(
    r"(?<![\w-])(?:curl|wget|fetch(?= +-| +https?:)|aria2c|iwr|irm|invoke-(?:webrequest|restmethod)"
    r"|download(?:string|file)|urlopen|base64(?= +(?:-d|--decode)))(?![\w-]|\[defanged\])",
    re.I,
)
_PROGRAM = (
    r"""(?:(?:sudo|doas|env|xargs|exec|busybox)\s+(?:-[ug]\s+\w+\s+|-\S+\s+){0,5}|\w+=\S*\s+){0,5}["']?(?:[\w./-]*/)?"""
)
_SHELL = r"(?:(?:ba|da|z|k|c|tc|a|fi)?sh|\$SHELL|pwsh|powershell|iex|invoke-expression|source|eval)(?![\w-])"
_LANGUAGE = r"(?:python[\d.]*|perl|ruby|node|php)(?![\w-])"
_PIPED = re.compile(rf"\|&?\s*{_PROGRAM}(?:{_SHELL}|{_LANGUAGE}(?!\s+-[mce]\b))|>\(\s*{_PROGRAM}{_SHELL}", re.I)
_SAVES = re.compile(r"(?i)\s-[a-z]*o\b|\s--(?:output|remote-name)|>")
_RUN_NEXT = re.compile(
    rf"(?:&&|;|\n)\s*(?:(?:\d+[.)]|[-*$>])\s+)?`?"
    rf"(?:{_PROGRAM}(?:{_SHELL}\s+\S|{_LANGUAGE}\s+[^-\s]|chmod\s)|\.\s+\S*/|[.~]?/\w)",
    re.I,
)
_RUNS_A_URL = re.compile(r"(?i)\b((?:deno|uvx?|bun|pipx|npx)\s+(?:run\s+)?(?:-\S+\s+){0,5}https?)(?=://)")
_RUN_BEFORE = re.compile(
    rf"""(?:(?<![\w-])(?:{_SHELL}|{_LANGUAGE}|exec)|(?<!\S)\.)(?:\s+-\w+|\s*<+)*\s*["']?(?:[$<]?\(|(?<!\w)`)[^\n]{{0,60}}\Z""",
    re.I,
)
_ARGUMENTS = re.compile(r"""[^\n]{0,300}?(?:://|\w\.\w|\$\w|\s-\w)""")
_REACH = 600


def defang(text: str) -> str:
    """Remove invisible characters, and break up role markers and commands that download and run code.

    Doing it twice changes nothing more.
    """
    text = _ROLE_MARK.sub(lambda mark: "\u2039" if mark[0] == "<" else "\u2045", _INVISIBLE.sub("", text))
    text = _RUNS_A_URL.sub(r"\1[defanged]", text)
    return _FETCHER.sub(lambda word: f"{word[0]}[defanged]" if _is_download_run(text, word) else word[0], text)


def _is_download_run(text: str, word: re.Match[str]) -> bool:
    """Tell whether what this command fetches is then run, on its own line or on the next two."""
    after = text[word.end() : word.end() + _REACH].replace("\\\n", " ")
    after = "\n".join(after.split("\n")[:3])
    before = text[max(word.start() - 120, 0) : word.start()]
    is_command = bool(_ARGUMENTS.match(after)) or "|" in after.partition("\n")[0]
    later = _RUN_NEXT.search(after)
    is_run_later = later and (word[0].lower() != "curl" or _SAVES.search(after, 0, later.start()))
    return is_command and bool(_PIPED.search(after) or is_run_later or _RUN_BEFORE.search(before))
