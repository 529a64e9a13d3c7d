"""Takes out of an agent's output the secrets that it sent in pieces, before that output is stored."""

import json
from collections import defaultdict
from typing import Any

from harness.agents.adapters.protocol import parse_events
from harness.agents.adapters.transcripts.protocol import Fragment, Message
from harness.agents.adapters.transcripts.registry import TRANSLATORS
from harness.model.base.fragments import cut_unfinished, redact_fragments
from harness.model.base.secrets import Secrets


def redact_split_secrets(kind: str, stdout: bytes, secrets: Secrets) -> bytes:
    """Return the output without the secrets that no single line holds whole. Other lines keep their exact bytes."""
    if kind not in TRANSLATORS or not secrets.forms:
        return stdout
    translator, lines = TRANSLATORS[kind](secrets), stdout.splitlines(keepends=True)
    streams: dict[str, list[tuple[int, Message, Fragment]]] = defaultdict(list)
    changed: dict[int, Message] = {}
    for number, line in enumerate(lines):
        for message in parse_events(line):
            if fragment := translator.find_fragment(message):
                streams[fragment.stream].append((number, message, fragment))
            elif translator.is_provisional(message) and (cut := _cut_strings(message, secrets)) != message:
                changed[number] = cut
    for stream in streams.values():
        texts = redact_fragments([fragment.holder[fragment.key] for _, _, fragment in stream], secrets)
        for (number, message, fragment), text in zip(stream, cut_unfinished(texts, secrets), strict=True):
            if fragment.holder[fragment.key] != text:
                fragment.holder[fragment.key], changed[number] = text, message
    for number, message in changed.items():
        lines[number] = json.dumps(message).encode() + b"\n"
    return b"".join(lines)


def _cut_strings(value: Any, secrets: Secrets, depth: int = 20) -> Any:
    """Return a value without the beginning of a secret that any of its strings ends in."""
    if isinstance(value, dict) and depth:
        return {key: _cut_strings(each, secrets, depth - 1) for key, each in value.items()}
    if isinstance(value, list) and depth:
        return [_cut_strings(each, secrets, depth - 1) for each in value]
    if isinstance(value, str):
        return cut_unfinished([secrets.redact_text(value)], secrets)[0]
    return value
