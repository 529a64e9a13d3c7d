"""Defines the JSON Schemas in which vendors are asked to give structured answers, and finds one in a reply."""

import re
from typing import Any


def _object(**properties: object) -> dict[str, object]:
    """Return an object's schema with every property required and no others, as OpenAI's strict mode demands.

    It has no `$schema` line, which Claude Code refuses.
    """
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list(items: object) -> dict[str, object]:
    return {"type": "array", "items": items}


def _one_of(*words: str) -> dict[str, object]:
    return {"type": "string", "enum": list(words)}


_TEXT = {"type": "string"}
_TEXTS = _list(_TEXT)
_MAYBE = {"type": ["string", "null"]}

_FINDING = _object(
    severity=_one_of("critical", "major", "minor"),
    text=_TEXT,
    path=_MAYBE,
    line={"type": ["integer", "null"]},
    task=_MAYBE,
)
_PART = _object(title=_TEXT, brief=_TEXT, criteria=_TEXTS)
_OBLIGATIONS = _list(_object(id=_TEXT, text=_TEXT, quote=_TEXT))
_CHECKS = _list(_object(name=_TEXT, run=_TEXT))
_TASK = _object(
    id=_TEXT,
    title=_TEXT,
    brief=_TEXT,
    criteria=_TEXTS,
    after=_TEXTS,
    touches=_TEXTS,
    covers=_TEXTS,
    deliverables=_TEXTS,
    check=_CHECKS,
)
_CONTRACT = _object(
    id=_TEXT,
    producer=_TEXT,
    consumers=_TEXTS,
    meaning=_TEXT,
    transport=_TEXT,
    failures=_TEXT,
    **dict.fromkeys(("schema", "examples", "produce", "consume", "check"), _MAYBE),
)
_PALETTE = _list(_object(role=_TEXT, colour=_TEXT))
_CONCEPT = _object(
    title=_TEXT,
    idea=_TEXT,
    palette=_PALETTE,
    dark=_PALETTE,
    fonts=_list(_object(family=_TEXT, use=_TEXT, licence=_TEXT)),
    sizes=_list({"type": "number"}),
    voice=_TEXT,
    density=_one_of("compact", "regular", "airy"),
    interaction=_TEXT,
)

_REMARKS = {"summary": _TEXT, "findings": _list(_FINDING)}
_VERDICT = _one_of("approve", "reject")
_EVIDENCE = _list(_object(point={"type": "integer"}, quote=_MAYBE, met={"type": "boolean"}))

SCHEMAS = {
    "design": _object(concepts=_list(_CONCEPT)),
    "review": _object(**_REMARKS, verdict=_VERDICT),
    "review-removals": _object(**_REMARKS, accepted_removals=_TEXTS, verdict=_VERDICT),
    "plan": _object(advice=_TEXT, parts=_list(_PART), decision=_one_of("rebrief", "split", "escalate")),
    "negotiate": _object(why=_TEXT, open_questions=_TEXTS, terms=_MAYBE, decision=_one_of("accept", "counter")),
    "draft": _object(obligations=_OBLIGATIONS, tasks=_list(_TASK), contracts=_list(_CONTRACT)),
    "audit": _object(missing=_OBLIGATIONS),
    "answer": _object(answer=_MAYBE),
    "consolidate": _object(facts=_list(_object(cites=_TEXTS, text=_TEXT, replaces={"type": "boolean"}))),
}
"""Of each form of attempt that only reads, and answers with a document."""

SCHEMAS_WITHOUT_TOOLS = SCHEMAS | {
    "review": _object(evidence=_EVIDENCE, **_REMARKS, verdict=_VERDICT),
    "review-removals": _object(evidence=_EVIDENCE, **_REMARKS, accepted_removals=_TEXTS, verdict=_VERDICT),
}


def extract_document(content: Any) -> str | None:
    """Return a reply's text without any leading `<think>` block or enclosing code fence, or None if it is empty.

    Other words are left in, and so make the document invalid: the model may be quoting a planted verdict.
    """
    text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else content
    text = text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text
    fenced = re.fullmatch(r"(?s)```(?:json)?\s*(.*)```", text.strip())
    return (fenced[1] if fenced else text).strip() or None
