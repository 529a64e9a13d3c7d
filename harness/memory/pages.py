"""Renders memory as Markdown, for prompts, terminals, MCP and exports alike. Every heading and label is ours."""

import re
import time
from collections.abc import Iterable, Iterator

from harness.model.base.text import code_span, listing, one_line, sanitize
from harness.model.memory.handoffs import STANDING_BRIEF, Handoff, Observation, Recheck
from harness.model.memory.messages import Message
from harness.model.memory.recalled import Advice, EarlierTask, OtherTask, Recalled

TITLES = {
    "stands": "Where things stand",
    "decisions": "Firm decisions",
    "traps": "Traps and dead ends",
    "next": "Next steps",
    "observations": "Observations",
    "questions": "Open questions",
}
CHANGED = "Changed since it was saved"
_MARGIN, _HEADING = r"(?m)^([ \t>]*(?:(?:[-*+]|\d+[.)]) +)*)", r"(?=#|[=-]+\s*$)"
_MARKUP, _ESCAPED = re.compile(_MARGIN + _HEADING), re.compile(rf"{_MARGIN}\\{_HEADING}")
_OUTCOMES = {
    "holds": "it still holds",
    "changed": "it has changed",
    "recorded": "there is no earlier result to compare with",
    "not-allowed": "not run, since policy does not allow the command",
    "error": "the command could not be run",
}


def format_time(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def said(text: str) -> str:
    """Return the text as a quotation, in which no line is a heading even to a reader that renders it."""
    lines = _MARKUP.sub(r"\1\\", sanitize(text).strip()).splitlines()
    return "\n".join(f"> {line}".rstrip() for line in lines)


def unescape(text: str) -> str:
    return _ESCAPED.sub(r"\1", text)


def inline(text: str) -> str:
    """Return the text as one safe line of Markdown."""
    return _MARKUP.sub(r"\1\\", one_line(sanitize(text), 20_000))


def code(text: str) -> str:
    """Return the text as a code span."""
    line = sanitize(text).strip().replace("\n", " ")
    return code_span(line)


def earlier_task(task: EarlierTask) -> str:
    where = f"landed as {task.commit[:10]}" if task.commit else "has not landed yet"
    lines = [
        f"**Task** {code(task.id)}, {inline(task.title)}: {where}, and changed {listing(map(code, task.paths), 20)}."
    ]
    lines += ["Its builder said:", said(task.summary)] if task.summary else []
    lines += ["It left this open:", said("\n".join(f"- {each}" for each in task.caveats))] if task.caveats else []
    return "\n".join(lines)


def other_tasks(tasks: Iterable[OtherTask]) -> str:
    lines = (f"- {code(task.id)}: {inline(task.title)}" for task in tasks)
    return "\n".join(["**Other open tasks.** Their work is not part of this one:", *lines])


def fact(shown: Recalled) -> str:
    kind = "Firm decision" if shown.firm else shown.type.capitalize()
    labels = [f"from {listing(map(inline, shown.by), 3)}", format_time(shown.at)[:10]]
    labels += [shown.standing] if shown.standing != "active" else []
    labels += [f"for {code(shown.task)}"] if shown.task else []
    labels += [f"for {listing(map(code, shown.paths))}"] if shown.paths else []
    labels += [f"tied to {listing(map(code, shown.files))}"] if shown.files else []
    labels += [f"until {format_time(shown.expires_at)[:10]}"] if shown.expires_at else []
    labels += [f"drawn from {listing(shown.cites)}"] if shown.cites else []
    labels += [f"evidence {code(shown.evidence[0])}"] if shown.evidence else []
    lines = [f"**{kind}** {shown.id}, {', '.join(labels)}:", said(shown.text)]
    for rival in shown.conflicts_with:
        whose = f"{'proposed by' if rival.standing == 'proposed' else 'from'} {inline(rival.by)}"
        lines += ["", f"It conflicts with {rival.id}, {whose}:", said(rival.text)]
    return "\n".join(lines)


def lesson(advice: Advice) -> str:
    return f"**Lesson** {advice.id}:\n{said(advice.text)}"


def message(sent: Message) -> str:
    lines = [f"**{sent.kind.capitalize()}** {sent.id}, from {inline(str(sent.sender))}:", said(sent.text)]
    lines += ["", f"It answers {sent.answers}:", said(sent.question)] if sent.question else []
    return "\n".join(lines + (["", "Its evidence:", said(sent.evidence)] if sent.evidence else []))


def handoff(shown: Handoff, level: int = 1) -> str:
    """Render a handoff under a heading of this level, with any changed observations first."""
    save, results = shown.save, {each.observation: each for each in shown.rechecks}
    title = "The standing brief" if save.scope == STANDING_BRIEF else f"Handoff for {save.scope}"
    about = f"Version {save.id}, saved by {inline(str(save.author))} at {format_time(save.at)}."
    about += {"current": "", "superseded": " It is superseded.", "conflict": " It is not the current one."}[shown.place]
    if shown.conflicts and shown.place != "superseded":
        about += f" It conflicts with {listing(shown.conflicts)}."
    parts, mark = [f"{'#' * level} {title}", about], "#" * (level + 1)
    observations = save.sections.observations
    if changed := [each for each in observations if each.id in results and results[each.id].outcome == "changed"]:
        parts += [f"{mark} {CHANGED}", *(_render_change(each, results[each.id]) for each in changed)]
    for name, heading in TITLES.items():
        if name == "stands":
            body = said(save.sections.stands)
        elif name == "observations":
            body = "\n".join(line for each in observations for line in _render_observation(each, results.get(each.id)))
        else:
            body = "\n".join(map(_render_item, getattr(save.sections, name)))
        parts += [f"{mark} {heading}", body] if body else []
    return "\n\n".join(parts)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {inline(item)}" for item in items)


def _render_item(text: str) -> str:
    first, *rest = said(text).split("\n")
    return "\n".join([f"- {first[2:]}", *(f"  {line}" for line in rest)])


def _render_observation(observation: Observation, result: Recheck | None) -> Iterator[str]:
    yield _render_item(observation.text)
    yield f"  - at: {observation.at}"
    yield from (f"  - {name}: {code(text)}" for name in ("recheck", "saw") if (text := getattr(observation, name)))
    if result:
        yield f"  - rechecked: {format_time(result.at)}, {_OUTCOMES[result.outcome]}"
        if result.outcome in ("recorded", "error") and result.output:
            yield f"  - printed: {code(result.output[-300:])}"


def _render_change(observation: Observation, result: Recheck) -> str:
    printed = f"and prints:\n{said(result.output[-800:])}" if result.output else "and prints nothing."
    return f"- {inline(observation.text)}\n\nNow {code(observation.recheck or '')} exits {result.exit} {printed}"
