"""Defines the interface of a translator, which turns one kind of agent's lines of JSON into transcript events."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.model.base.secrets import Secrets

Message = dict[str, Any]
"""One line of an agent's output, parsed."""


class Fragment(NamedTuple):
    """Where a message holds a piece of a longer text: at `holder[key]`. The pieces of one `stream` join up."""

    stream: str
    holder: dict[str, Any]
    key: str


class Translator(ABC):
    """The translator of one attempt's output. It may remember earlier lines, in bounded memory.

    Its caller redacts each event and then shortens it, so a translator must never cut a text short.
    """

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets

    @abstractmethod
    def translate(self, message: Message) -> Iterator[TranscriptEvent]:
        """Yield the events that this message completes. One of an unknown shape gives none."""

    def skip(self) -> None:  # noqa: B027
        """Note that some lines were missed."""

    def finish(self) -> Iterator[TranscriptEvent]:
        """Yield what was held back for more to come."""
        yield from ()

    def find_fragment(self, message: Message) -> Fragment | None:
        """Return the piece of a longer text that this message holds, or None."""
        return None

    def is_provisional(self, message: Message) -> bool:
        """Tell whether this message holds a text as far as it has come, which a later one repeats in full."""
        return False


def join_texts(content: object) -> str:
    """Return the text in some content, which is a string, a block or a list of blocks. Pictures are left out."""
    match content:
        case str(text) | {"text": str(text)}:
            return text
        case {"content": inner}:
            return join_texts(inner)
        case list():
            return "\n".join(filter(None, map(join_texts, content)))
    return ""
