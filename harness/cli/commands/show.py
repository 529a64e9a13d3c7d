from pathlib import Path

from harness.cli import board, output
from harness.cli.options import Json, TaskOrCommit
from harness.cli.output import block, columns, heading, say
from harness.memory.seals import find_seals
from harness.model.base.text import listing, one_line, tail
from harness.project.project import Project
from harness.tasks.history import Attempt, RaisedFinding, TaskCheck, TaskStory, read_story
from harness.tasks.landed_commits import find_tasks
from harness.tasks.rewrites import audit_if_local

_STYLES = {"pass": "green", "fail": "red", "error": "yellow"}


def show(task: TaskOrCommit, /, *, json: Json = False) -> None:
    seals = find_seals(project := Project.at(Path.cwd()))
    task, *others = find_tasks(project, task)
    if others:
        output.warn(f"that commit also landed {listing(others, len(others))}.")
    seals.require_story(task)
    audit_if_local(project)
    history = read_story(project, task)
    history = history.but(**seals.redact_wait(history.waits_for))
    if json:
        output.print_json(history)
        return
    _show_assignment(history)
    _show_owners_words(history)
    if history.attempts:
        heading("Attempts")
    for attempt in history.attempts:
        _show_attempt(attempt)
    if history.checks:
        heading("Checks")
        columns(map(_format_check, history.checks), indent=2)
    for name, line in history.tests.items():
        say(f"  {name}: {line}")
    for check in {check.name: check for check in history.checks if check.exhibits}.values():
        heading(f"What {check.name} last saw")
        columns(([each.kind, (each.digest[:12], "dim"), each.name] for each in check.exhibits), indent=2)
    if history.reviews:
        heading("Reviews")
    for review in history.reviews:
        say(f"  {review.reviewer.name} {review.verdict}s changeset {review.subject[:10]}")
        block("\n".join(f"{finding.severity}: {one_line(finding.text)}" for finding in review.findings))
    if history.findings:
        heading("Sent back for")
    for finding in history.findings:
        _show_finding(finding)
    if history.commit_message:
        heading("Commit message")
        block(history.commit_message, indent=2)
    board.show_loose_ends(history.loose_ends)
    if history.work:
        heading("Work")
    with_ignored = {work.with_ignored for work in history.work}
    for work in history.work:
        say(f"  {work.ref}  by {work.author.name}", ", with its ignored files" if work.commit in with_ignored else "")
        block("\n".join(caveat.text for caveat in work.caveats), style="yellow")
    output.next_command(f"harness receipt {history.id}" if history.receipt else history.next)


def _show_assignment(history: TaskStory) -> None:
    spec = history.spec
    say((f"{history.id}: {one_line(spec.title, 1000)}", "bold"))
    output.say_quoted(board.styled_state(history.state), ": ", text=history.reason)
    if spec.brief or spec.criteria:
        say()
        block("\n".join([spec.brief.strip(), *(f"- {each}" for each in spec.criteria)]).strip(), indent=2)
    fields = {
        "follows": spec.follows,
        "after": listing(spec.after),
        "paths": listing(spec.paths),
        "touches": listing(spec.touches),
        "attached": listing(each.file for each in spec.attach),
        "exclusive": listing(spec.exclusive),
        "contracts": listing(f"{c.id} {c.version} ({c.digest[:10]})" for c in history.contracts),
        "pull request": history.pull_request,
        "phase": history.phase,
        "time": board.format_time(history.phase_seconds, history.seconds),
        "cost": output.money(history.cost_usd, history.unpriced_attempts),
    }
    if any(fields.values()):
        say()
        output.print_fields(fields.items())


def _show_owners_words(history: TaskStory) -> None:
    if history.answers or history.advice:
        heading("What you told its builder")
    for exchange in history.answers:
        output.say_quoted(("  it asked: ", "dim"), text=exchange.question)
        output.say_quoted(("  you answered: ", "dim"), text=exchange.answer)
    for advice in history.advice:
        output.say_quoted(("  you advised: ", "dim"), text=advice)


def _show_attempt(attempt: Attempt) -> None:
    took = f" in {output.duration(attempt.ended_at - attempt.started_at)}" if attempt.ended_at else ""
    cost = f" for {output.money(attempt.usage.cost_usd)}" if attempt.usage.cost_usd is not None else ""
    say(f"  {attempt.id} by {attempt.agent and attempt.agent.name}{took}{cost}: {attempt.result or 'running'}")
    block("\n".join(f"> {line}" for line in (attempt.summary or "").splitlines()))
    stored = [f"prompt {attempt.launch.prompt[:12]}"] if attempt.launch else []
    stored += [f"stdout {attempt.output.stdout[:12]}", f"stderr {attempt.output.stderr[:12]}"] if attempt.output else []
    block(", ".join(stored), style="dim")


def _format_check(check: TaskCheck) -> list[output.Part]:
    outcome, took = (check.outcome, _STYLES[check.outcome]), output.precise_duration(check.seconds)
    return [check.name, outcome, f"on {check.on}", took, (f"log {check.log[:12]}", "dim")]


def _show_finding(finding: RaisedFinding) -> None:
    place = f" at {finding.place}" if finding.place else ""
    say(
        (f"  round {finding.round}, {finding.source}{place}: ", "yellow" if finding.open else "dim"),
        one_line(finding.text, 2000),
    )
    block(tail(finding.output or "", 1500 if finding.open else 400), style="dim")
