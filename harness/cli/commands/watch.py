import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.attempts.following import follow_attempts
from harness.cli import output
from harness.cli.options import Json
from harness.model.base.text import listing, one_line
from harness.project.project import Project

_STYLES = {"started": "bold", "ended": "bold", "command": "cyan", "edit": "cyan", "tool": "cyan", "note": "yellow"}
_LABEL_WIDTH = 8
_RESULT_LINES = 6


def watch(task: str | None = None, /, *, attempt: str | None = None, json: Json = False) -> None:
    """
    Parameters
    ----------
    task
        Follow this task until it is at rest, or replay its attempts. Without it, follow all until the run ends.
    attempt
        Follow or replay only this attempt of the task.
    """
    with suppress(KeyboardInterrupt):  # That ends the watching, and nothing else.
        following = follow_attempts(Project.at(Path.cwd()), task, attempt)
        if not (first := next(following, None)):
            output.print_notes([f"no agent has worked on {task} yet." if task else "no agent is running."])
            return
        events = chain([first], following)
        if json:
            output.print_json_lines(events)
        elif task:
            _show_transcript(events)
        elif sys.stdout.isatty():
            _show_latest(events)
        else:
            for event in events:
                output.say(*_summarize(event))


def _show_transcript(events: Iterable[TranscriptEvent]) -> None:
    """Print each event beside its label. An agent's further lines are indented, so that none can pose as a label."""
    speaker = None
    for event in events:
        if event.attempt != speaker and event.kind != "started":  # Several reviewers can work at once.
            output.say((f"({event.attempt})", "bold"))
        speaker, lines = event.attempt, event.text.splitlines() or [""]
        if event.kind == "result" and len(lines) > _RESULT_LINES:
            lines = ["…", *lines[-_RESULT_LINES:]]
        style = "dim" if event.kind in ("result", "thought", "usage") else ""
        output.say(_label(event), (lines[0], style))
        output.block("\n".join(lines[1:]), _LABEL_WIDTH + 1, style)


def _show_latest(events: Iterable[TranscriptEvent]) -> None:
    """Keep a line on the screen for each running attempt, and leave one behind for each that ends."""
    from rich.console import Group
    from rich.live import Live

    latest: dict[str, TranscriptEvent] = {}
    usage: dict[str, str] = {}

    def render() -> Group:
        lines = [output.styled(*_summarize(each, usage.get(each.attempt, ""))) for each in list(latest.values())]
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(*lines)

    with Live(console=output.console(stderr=False), get_renderable=render, transient=True):
        for event in events:
            if event.kind == "ended":
                latest.pop(event.attempt, None)
                usage.pop(event.attempt, None)
                output.say(*_summarize(event))
            elif event.kind == "usage":
                usage[event.attempt] = f"[{event.text}] "
            else:
                latest[event.attempt] = event


def _summarize(event: TranscriptEvent, usage: str = "") -> list[output.Part]:
    text = event.text.rpartition("\n")[2] if event.kind == "result" else event.text
    return [(f"{listing(event.tasks, 2)}  ", "bold"), (usage, "dim"), _label(event), one_line(text)]


def _label(event: TranscriptEvent) -> output.Part:
    return f"{event.label:>{_LABEL_WIDTH}} ", "red" if event.ok is False else _STYLES.get(event.kind, "dim")
