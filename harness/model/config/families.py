"""Tells an agent's family from its model's name, so that one maker's models never count as independent."""

import re
from collections.abc import Iterable
from itertools import pairwise

UNKNOWN_FAMILY = "unknown"
"""Of an ACP agent whose model could be anyone's."""
# The first match wins: a model that is derived from another, such as deepseek-r1-distill-qwen, names its maker first.
_WORDS = {
    "openai": r"openai|(?:chat)?gpt|codex|o[1-9]",
    "anthropic": r"anthropic|claude|opus(?:plan)?|sonnet|haiku",
    "google": r"google|gemini|(?:code)?gemma",
    "meta": r"meta|(?:code)?llama(?![._-]?(?:cpp|server|swap))",
    "mistral": r"(?:mi[sx]|code?s|devs|magis|minis|pix)tral(?:ai)?",
    "qwen": r"(?:code)?qwen|qwq",
    "deepseek": r"deepseek",
    "xai": r"x-?ai|grok",
    "moonshot": r"moonshot(?:ai)?|kimi",
    "zhipu": r"zhipu|(?:chat)?glm",
    "minimax": r"minimax",
    "microsoft": r"phi(?=-?\d)",
    "amazon": r"nova(?=-(?:\d|micro|lite|pro))",
    "cohere": r"cohere|command-[ar]",
    "ibm": r"granite",
}
_KNOWN = "|".join(f"(?<![a-z0-9])(?P<{family}>{words})(?![a-z])" for family, words in _WORDS.items())


def find_family(model: str | None) -> str | None:
    """Return the family of a well-known model, or None.

    What comes before a slash is ignored: in `openai/qwen3`, a gateway's prefix names only the protocol.
    """
    found = re.search(_KNOWN, (model or "").lower().rpartition("/")[2])
    return found.lastgroup if found else None


def normalise_family(family: str) -> str:
    """Spell a well-known family as `find_family` does, so that "OpenAI" and "gpt" are both "openai"."""
    found = re.fullmatch(_KNOWN, family.lower())
    return str(found.lastgroup) if found else family


def find_model_option(arguments: Iterable[str]) -> str | None:
    """Return the model that a command line names, as most agents take it."""
    words = [word.strip("'\"") for argument in arguments for word in re.split(r"[\s=]+", argument)]
    return next((value for option, value in pairwise(words) if option in ("--model", "model")), None) or next(
        (value for option, value in pairwise(words) if option == "-m" and find_family(value)), None
    )
