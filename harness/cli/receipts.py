"""Renders receipts and their verification."""

from harness.cli.output import Part, block, columns, heading, next_command, precise_duration, say
from harness.lane.receipts.judging import Verdict
from harness.lane.receipts.verifying import Verification
from harness.model.base.text import confinement, count, listing, one_line, shell
from harness.model.records import receipt

_RESULTS: dict[str, Part] = {
    "verified": ("verified", "green"),
    "no-receipt": ("no receipt", "yellow"),
    "failed": ("FAILED", "bold red"),
}


def show_verification(verification: Verification) -> None:
    columns(
        [v.commit[:10], _RESULTS[v.result], f"{one_line(v.subject, 50)}: {v.reason}" if v.reason else v.subject]
        for v in verification.commits
    )
    say(("OK: ", "bold green") if verification.ok else ("Not OK: ", "bold red"), f"{verification.summary}.")
    next_command(verification.next)


def show_receipt(verdict: Verdict, statement: receipt.Statement) -> None:
    evidence = statement.predicate
    say(
        (f"Receipt for {verdict.commit[:10]}: ", "bold"),
        _RESULTS[verdict.result],
        f", {verdict.reason}" if verdict.reason else "",
    )
    columns(
        [
            [("tree", "dim"), statement.tree],
            [("base", "dim"), f"{evidence.base} on {evidence.target}"],
            [("signer", "dim"), verdict.signer or "none that is trusted"],
            [("issued", "dim"), f"{evidence.issued_at}, at ledger event {evidence.ledger.seq}"],
        ],
        indent=2,
    )
    for changeset in evidence.changesets:
        _show_changeset(changeset)
    if evidence.checks:
        heading("Passed on the landed tree")
        columns(map(_format_check, evidence.checks), indent=2)
    every_check = (*evidence.checks, *(check for changeset in evidence.changesets for check in changeset.checks))
    for check in {check.exhibits: check for check in every_check if check.exhibits}.values():
        heading(f"What {check.name} saw on tree {check.tree[:10]}{f', against {check.pin}' if check.pin else ''}")
        columns(([each.kind, (each.digest[:12], "dim"), each.name] for each in check.exhibits), indent=2)
    if evidence.caveats:
        heading("Caveats")
        block("\n".join(evidence.caveats), indent=2, style="yellow")


def _show_changeset(changeset: receipt.ChangesetEvidence) -> None:
    say()
    for task in changeset.tasks:
        say((f"{task.id}: {one_line(task.title)}", "bold"))
        builders = listing(builder.name for builder in task.builders)
        say(
            f"  candidate {task.candidate[:10]}, built by {builders} in {count(task.rounds, 'round')}",
            (_format_sandbox(task.containment), "dim"),
        )
        if task.stacked_on:
            say(f"  stacked on {listing(map(one_line, task.stacked_on), len(task.stacked_on))}")
        for criterion in task.criteria:
            say(("  - ", "dim"), one_line(criterion))
        for each in task.rejections:
            say(f"  {each.by} rejected an earlier version", f": {one_line(each.why, 2000)}" if each.why else "")
    for tests in changeset.tests:
        say(f"  {one_line(tests.check)}: {one_line(tests.summary)}")
    for contract in changeset.contracts:
        sides = f"{contract.producer} to {listing(contract.consumers)}"
        say(f"  contract {contract.id} {contract.version} ({contract.digest[:10]}), from {sides}")
        say((f"    accepted by {', '.join(f'{each.by} for {each.task}' for each in contract.acceptances)}", "dim"))
        for question in contract.open_questions:
            say(("    left open: ", "dim"), one_line(question))
    for review in changeset.reviews:
        summary = f": {one_line(review.summary)}" if review.summary else ""
        say(f"  {review.reviewer.name} ({review.reviewer.family}) {review.verdict}s{summary}")
        if review.reviewer.kind != "owner":
            say((f"    {_format_catch_rate(review.measured)}", "dim"))
        for finding in review.findings:
            say((f"    {finding.severity}: ", "dim"), one_line(finding.text))


def _format_sandbox(contained: receipt.Contained | None) -> str:
    return f" ({confinement(**contained.model_dump(exclude={'why'}))})" if contained else ""


def _format_check(check: receipt.CheckEvidence) -> list[Part]:
    return [
        (check.name, "yellow" if check.tests and check.tests.failed else "green"),
        precise_duration(check.seconds),
        shell(check.command) + _format_sandbox(check.containment),
    ]


def _format_catch_rate(measured: receipt.Measured | str) -> str:
    if isinstance(measured, str):
        return "Its catch rate has not been measured: see `harness trial reviewers`."
    caught, alarms = measured.caught, measured.false_alarms
    interval = f"{caught.low:.0%} to {caught.high:.0%}"
    wrongly = f"rejected {alarms.count} of {alarms.of} clean changes"
    wrongly += f", with no verdict on {measured.unanswered}" if measured.unanswered else ""
    return f"in its last trial, caught {caught.count} of {caught.of} seeded defects ({interval}) and {wrongly}"
