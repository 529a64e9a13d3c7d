from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.cli.output import say
from harness.project.project import Project
from harness.tools.onboarding.doctor import examine
from harness.tools.onboarding.doctor_checks import Diagnosis

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(*, json: Json = False) -> int:
    output.tell(("This runs your set-up and checks in a clean worktree, and calls no model.", "dim"))
    health = examine(Project.at(Path.cwd()), (lambda _: None) if json else _show_diagnosis)
    if json:
        output.print_json(health)
    else:
        output.next_command("harness add TITLE, then harness run" if health.ok else "fix that, then harness doctor")
    return 0 if health.ok else 1


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    say((f"{diagnosis.result:8}", _STYLES[diagnosis.result]), (f"{diagnosis.name:12} ", "bold"), diagnosis.detail)
    output.block(diagnosis.output or "", indent=21, style="dim")
    output.block(diagnosis.hint or "", indent=21, style="cyan")
