import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.cli.output import say
from harness.project.project import Project
from harness.system.process.launch import Control
from harness.tools.onboarding.doctor import examine
from harness.tools.onboarding.doctor_checks import Diagnosis

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}
_FIRST_WORD, _NEXT_WORD = 2, 15
"""Seconds until a step is named, and between reminders that it is still going."""


def doctor(*, json: Json = False) -> int:
    output.tell(("This runs your set-up and checks in a clean worktree, and calls no model.", "dim"))
    with _tell_progress() as control:
        health = examine(Project.at(Path.cwd()), (lambda _: None) if json else _show_diagnosis, control)
    if json:
        output.print_json(health)
    else:
        output.next_command("harness add TITLE, then harness run" if health.ok else "fix that, then harness doctor")
    return 0 if health.ok else 1


@contextmanager
def _tell_progress() -> Iterator[Control]:
    """Yield a control, and say on stderr what it is doing whenever one step takes a while."""
    control, ended = Control(), threading.Event()

    def watch() -> None:
        step, began, due = "", 0.0, 0.0
        while not ended.wait(0.2):
            now = time.monotonic()
            if (activity := control.activity()) != step:
                step, began, due = activity, now, now + _FIRST_WORD
            elif now >= due:
                output.tell((f"{'':8}{step}, for {output.duration(now - began)} so far", "dim"))
                due = now + _NEXT_WORD

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield control
    finally:
        ended.set()
        watcher.join()


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    say((f"{diagnosis.result:8}", _STYLES[diagnosis.result]), (f"{diagnosis.name:12} ", "bold"), diagnosis.detail)
    output.block(diagnosis.output or "", indent=21, style="dim")
    output.block(diagnosis.hint or "", indent=21, style="cyan")
