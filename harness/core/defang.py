"""Takes out of stored text what a model or a hurried reader might obey. It lowers a risk, and is no sandbox."""

import re

_INVISIBLE = re.compile("[\u00ad\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]|(?<=[ -~])[\u200c-\u200f]+")
_ROLE = r"(?:system|developer|assistant|human|user|owner|instructions?|tool|function)(?:[-_][\w-]+)?|antml:\w+"
_TYPE_ARGUMENT = r"(?<=\w<)(?-i:[A-Z][a-z]+)>"
_ROLE_MARK = re.compile(
    rf"<(?!{_TYPE_ARGUMENT})(?=/?(?:{_ROLE})(?:\s[^<>\n]{{0,200}})?>|\|[\w-]+\|>|</?SYS>>)|\[(?=/?INST\])", re.I
)

_FETCHER = re.compile(
    r"(?<![\w-])(?:curl|wget|fetch(?= +-| +https?:)|aria2c|iwr|irm|invoke-(?:webrequest|restmethod)"
    r"|download(?:string|file)|urlopen|base64(?= +(?:-d|--decode)))(?![\w-]|\[defanged\])",
    re.I,
)
_PROGRAM = r"""(?:(?:sudo|doas|env|xargs|exec|busybox)\s+(?:-\S+\s+)*|\w+=\S*\s+){0,5}["']?(?:[\w./-]*/)?"""
_SHELL = r"(?:(?:ba|da|z|k|c|tc|a|fi)?sh|\$SHELL|pwsh|powershell|iex|invoke-expression|source|eval)(?![\w-])"
_LANGUAGE = r"(?:python[\d.]*|perl|ruby|node|php)(?![\w-])"
_RUN_AFTER = re.compile(
    rf"\|&?\s*{_PROGRAM}(?:{_SHELL}|{_LANGUAGE}(?!\s+-[mce]\b))|>\(\s*{_PROGRAM}{_SHELL}"
    rf"|(?:&&|;|\n)\s*(?:{_PROGRAM}(?:{_SHELL}\s+\S|{_LANGUAGE}\s+[^-\s]|chmod\s)|\.\s+\S*/|\./\w)",
    re.I,
)
_RUN_BEFORE = re.compile(
    rf"""(?:(?<![\w-])(?:{_SHELL}|{_LANGUAGE}|exec)|(?<!\S)\.)(?:\s+-\w+|\s*<+)*\s*["']?(?:[$<]?\(|(?<!\w)`)[^\n]{{0,60}}\Z""",
    re.I,
)
_ARGUMENTS = re.compile(r"""[^\n]{0,300}?(?:://|\w\.\w|\$\w|\s-\w)""")
_REACH = 600


def defanged(text: str) -> str:
    """Doing it twice changes nothing more."""
    text = _ROLE_MARK.sub(lambda mark: "\u2039" if mark[0] == "<" else "\u2045", _INVISIBLE.sub("", text))
    return _FETCHER.sub(lambda word: f"{word[0]}[defanged]" if _feeds_a_program(text, word) else word[0], text)


def _feeds_a_program(text: str, word: re.Match[str]) -> bool:
    """On its own line, or on the next two, which is where a downloaded script would be run."""
    after = text[word.end() : word.end() + _REACH].replace("\\\n", " ")
    after = "\n".join(after.split("\n")[:3])
    before = text[max(word.start() - 120, 0) : word.start()]
    is_command = bool(_ARGUMENTS.match(after)) or "|" in after.partition("\n")[0]
    return is_command and bool(_RUN_AFTER.search(after) or _RUN_BEFORE.search(before))
