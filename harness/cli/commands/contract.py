import json as json_text
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from harness.cli import output
from harness.cli.options import Json, Why
from harness.cli.output import block, columns, heading, say
from harness.gate import contract_actions
from harness.model.base.text import listing, tail
from harness.project.project import Project
from harness.system.git.command import decode_output

contract = App(name="contract")
Id = Annotated[str, Parameter(help="The contract's id.")]
_STYLES = {"compatible": "green", "undecided": "yellow", "breaking": "red", "pass": "green", "landed": "green"}


@contract.command(name="list")
def list_contracts(*, json: Json = False) -> None:
    """List the contracts on the target, and those that open tasks use."""
    found = contract_actions.list_contracts(Project.at(Path.cwd()))
    if json:
        output.print_json(found)
    elif found.contracts:
        columns(map(_format_row, found.contracts))
    else:
        say("There are no contracts.")


@contract.command
def show(id: Id, /, *, json: Json = False) -> None:
    """Show a contract's terms, who has accepted them, and each version that was proposed."""
    report = contract_actions.show_contract(Project.at(Path.cwd()), id)
    if json:
        output.print_json(report)
        return
    columns([_format_row(report)])
    say()
    terms = report.terms.model_dump(
        mode="json", exclude_defaults=True, exclude={"id", "version", "producer", "consumers", "agreed"}
    )
    texts = {key: value if isinstance(value, str) else json_text.dumps(value) for key, value in terms.items()}
    columns(([(key, "dim"), text] for key, text in texts.items()), indent=2)
    sections: dict[str, list[list[output.Part]]] = {
        "Accepted": [[each.task, f"by {each.by}"] for each in report.acceptances],
        "Left open": [[question] for question in report.open_questions],
        "Versions": [[v.version, v.digest[:10], f"from {v.proposed_by}", v.why or ""] for v in report.history],
    }
    for title, rows in sections.items():
        if rows:
            heading(title)
            columns(rows, indent=2)


@contract.command
def diff(old: str, new: str | None = None, /, *, json: Json = False) -> None:
    """Say whether a change is compatible, breaking or undecided for its consumers.

    Parameters
    ----------
    old
        ID, ID@VERSION, ID@DIGEST, or a contract's or plan's file. Alone, it is compared with the version before.
    new
        The version to compare it with, in the same form.
    """
    found = contract_actions.compare(Project.at(Path.cwd()), old, new)
    if json:
        output.print_json(found)
        return
    say(
        f"{found.old} to {found.new}: ",
        (found.effect, f"bold {_STYLES[found.effect]}"),
        "" if found.changes else ", with the same terms",
    )
    columns(([(change.effect, _STYLES[change.effect]), change.text] for change in found.changes), indent=2)


@contract.command
def check(id: str | None = None, /, *, json: Json = False) -> int:
    """Test a contract's producer and consumers against each other. Calls no model.

    Parameters
    ----------
    id
        By default, every contract that has landed.
    """
    project = Project.at(Path.cwd())
    runs = contract_actions.try_contracts(project, id)
    if json:
        output.print_json({"checks": runs})
    elif not runs:
        say("No contract has landed.")
    else:
        for run in runs:
            say((f"{run.outcome:6}", _STYLES.get(run.outcome, "red")), (run.name, "bold"), f": {run.detail}")
            if run.outcome != "pass":
                block(tail(decode_output(project.ledger.artifacts.get(run.log)), 1500), style="dim")
    return 0 if all(run.outcome == "pass" for run in runs) else 1


@contract.command
def accept(id: Id, /, *, digest: str | None = None, why: Why = None, json: Json = False) -> None:
    """Accept a version for the producer and every consumer.

    Parameters
    ----------
    digest
        The start of the version's digest. Needed once more than one has been proposed.
    """
    project = Project.at(Path.cwd())
    contract_actions.accept(project, id, digest, why)
    report = contract_actions.show_contract(project, id)
    if json:
        output.print_json(report)
    else:
        columns([_format_row(report)])
        output.next_command("harness run")


@contract.command
def retire(id: Id, /, *, why: Why = None, json: Json = False) -> None:
    """Stop checking a contract, and let its unlanded tasks land separately."""
    task = contract_actions.retire(Project.at(Path.cwd()), id, why)
    if json:
        output.print_json({"contract": id, "state": "retired", "task": task})
    elif task:
        say(f"{id} is no longer checked here. The task {task} takes its file off the target.")
        output.next_command("harness run")
    else:
        say(f"{id} is retired. Take it out of your plan file too, or loading that will bring it back.")


def _format_row(report: contract_actions.ContractReport) -> list[output.Part]:
    sides = f"{report.terms.producer} to {listing(report.terms.consumers)}"
    sides += f"; {report.in_force.version} is in force until this lands" if report.in_force else ""
    state = report.state, _STYLES.get(report.state, "yellow")
    return [(report.id, "bold"), report.version, (report.digest[:10], "dim"), state, sides]
