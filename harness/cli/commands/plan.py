import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from harness.cli import output
from harness.cli.imports import show_import
from harness.cli.loading import describe_loaded, show_loaded
from harness.cli.options import Json
from harness.model.base.errors import BadInput
from harness.model.base.text import count, listing
from harness.project.project import Project
from harness.tasks.plans.attaching import read_with_attachments
from harness.tasks.plans.loading import load_plan


def plan(
    file: Path | None = None,
    /,
    *,
    prune: bool = False,
    dry_run: bool = False,
    request: Annotated[Path | None, Parameter(name="--from")] = None,
    out: Path | None = None,
    issues: str | None = None,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    file
        The plan, in TOML, JSON or YAML, a Markdown checklist, or the task list of Spec Kit, Kiro, Task Master or Beads.
    prune
        Cancel the open tasks that it does not mention.
    dry_run
        Load nothing. Show the expected order of the tasks, their overlaps and the longest chain.
    request
        Instead, have agents draft a plan file from this request in prose, for you to read.
    out
        Where the draft goes. By default, beside the request.
    issues
        Instead, make a task of each of the forge's open issues that has this label.
    limit
        Claim no more than this many new issues.
    """
    if dry_run and (not file or request or out or issues or limit):
        raise BadInput("usage", "--dry-run takes a plan file and --prune, and nothing else.", "harness plan --help")
    if dry_run and file:
        _show_dry_run(file, prune=prune, json=json)
    elif issues and not (file or request or out or prune):
        _import_issues(issues, limit, json=json)
    elif issues or limit:
        raise BadInput("usage", "--issues takes a label and --limit, and nothing else.", "harness plan --help")
    elif request and not prune and not (file and out):
        _draft_plan(request, out or file, json=json)
    elif file and not (request or out):
        project = Project.at(Path.cwd())
        show_loaded(load_plan(project, *read_with_attachments(project, file), prune=prune), json=json)
    else:
        raise BadInput("usage", "give a plan to load, or a request to draft one from.", "harness plan --help")


def _show_dry_run(file: Path, *, prune: bool, json: bool) -> None:
    from harness.cli.forecast import show_forecast  # Loading a plan does without the scheduler's imports.
    from harness.scheduler.plan_dry_run import forecast_plan

    forecast = forecast_plan(Project.at(Path.cwd()), file, prune=prune)
    if json:
        output.print_json(forecast)
        return
    show_import(forecast.would_load.imported)
    output.say(("Nothing was loaded. Loading it would report:", "bold"))
    output.block("\n".join(describe_loaded(replace(forecast.would_load, imported=None))), indent=2)
    show_forecast(forecast)
    output.next_command(f"harness plan {shlex.quote(str(file))}{' --prune' if prune else ''}")


def _import_issues(label: str, limit: int | None, *, json: bool) -> None:
    from harness.tasks.plans.issues import import_issues  # Loading a plan does without httpx.

    done = import_issues(Project.at(Path.cwd()), label, limit)
    if json:
        output.print_json(done)
        return
    lines = list(describe_loaded(done))
    lines += [f"Issue {number} is claimed by {holder}." for number, holder in done.taken.items()]
    if done.edited:
        kept = listing(done.edited, 30)
        lines.append(f"Edited by someone not known to have write access, or too late, and kept: {kept}")
    output.block("\n".join(lines) or f"No open issue has the label {label}.", indent=0)
    output.next_command("harness run" if done.added or done.changed else None)


def _draft_plan(request: Path, out: Path | None, *, json: bool) -> None:
    from harness.tools.onboarding.drafting import draft_plan  # Loading a plan does without its imports.

    done = draft_plan(Project.at(Path.cwd()), request, out, lambda text: output.tell((text, "dim")))
    if json:
        output.print_json(done)
        return
    obligations, tasks = count(len(done.obligations), "obligation"), count(len(done.tasks), "task")
    contracts = count(len(done.contracts), "contract")
    output.say(f"Wrote {done.path}, with {obligations}, {tasks} and {contracts}. Nothing is on the board yet.")
    notes = [f"{done.audited_by} found that the draft missed {listing(done.missed)}."] if done.missed else []
    notes += [f"No task covers {listing(done.uncovered)}."] if done.uncovered else []
    notes += [f"No obligation quotes: {passage}" for passage in done.unquoted]
    output.print_notes([*done.notes, *notes], stderr=False)
    output.next_command(f"read it, then harness run {shlex.quote(done.path)}")
