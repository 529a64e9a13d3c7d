"""Carries out the owner's commands on contracts: list, show, compare, try, accept and retire."""

from dataclasses import dataclass
from pathlib import Path

from harness.agents.attempts.prebuilt import add_prebuilt_task, prepare_candidate
from harness.gate.executors.local import run_once
from harness.memory.seals import find_seals
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.base.ids import ContractId, Sha, TaskId
from harness.model.config.plan import Contract, TaskSpec
from harness.model.records import events as ev
from harness.model.records.negotiation import Acceptance, accept_as_owner
from harness.model.records.work import CheckRun
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Rework
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.tasks.contracts import negotiation
from harness.tasks.contracts.files import contract_path, read_contracts, retirement_task_id
from harness.tasks.contracts.versions import Difference, compare_contracts, label_contract
from harness.tasks.operations import stop_unwanted
from harness.tasks.plans.reading import read_contract_file
from harness.tasks.stacking import compose_without_blame
from harness.tasks.writes import write


@dataclass(frozen=True)
class Version:
    version: str
    digest: str
    proposed_by: str
    """A task, `plan`, or `target` for one that was only ever read from there."""
    why: str | None
    terms: Contract


@dataclass(frozen=True)
class ContractReport:
    id: str
    version: str
    digest: str
    state: str
    """`negotiating`, `agreed`, `landed` or `retiring`."""
    landed: str | None
    """The digest of the version on the target."""
    terms: Contract
    acceptances: list[Acceptance]
    open_questions: list[str]
    history: list[Version]
    in_force: Contract | None = None
    """The terms on the target, if `terms` have yet to replace them."""


@dataclass(frozen=True)
class Contracts:
    contracts: list[ContractReport]


def list_contracts(project: Project) -> Contracts:
    """Report the contracts on the target, and those that this ledger's open tasks are working to."""
    landed = read_contracts(project.repository, project.tip())
    with project.ledger.read() as reader:
        pending = {c.id: c for changeset in reader.open_changesets() for c in changeset.contracts}
        reports = []
        for id, contract in sorted((landed | pending).items()):
            negotiated = reader.find_negotiation(id)
            negotiated = negotiated if negotiated and negotiated.latest_terms.digest == contract.digest else None
            on_target = landed[id].digest if id in landed else None
            state = "negotiating" if not contract.agreed else "landed" if on_target == contract.digest else "agreed"
            retirement = reader.find_task(retirement_task_id(contract))
            state = "retiring" if retirement and retirement.state not in FINISHED else state
            said = ([*negotiated.acceptances], [*negotiated.open_questions]) if negotiated else ([], [])
            older = landed.get(id) if on_target != contract.digest else None
            reports.append(
                ContractReport(id, contract.version, contract.digest, state, on_target, contract, *said, [], older)
            )
    return Contracts(reports)


def show_contract(project: Project, id: str) -> ContractReport:
    """Report one contract, with the history of its versions."""
    reports = {report.id: report for report in list_contracts(project).contracts}
    if id not in reports:
        hint = did_you_mean(id, reports, "`harness contract list` shows them")
        raise BadInput("contract.unknown", f'there is no contract "{id}".', hint)
    report, seals = reports[id], find_seals(project)
    entries = project.ledger.scan(ev.ContractRecorded, ev.ContractProposed, holding=f'"id":"{id}"')
    events = (entry.event for entry in entries)
    seen = [(each, "target", None) for each in read_contracts(project.repository, project.tip()).values()]
    told: list[tuple[Contract, str, str | None]] = []
    for event in events:
        if isinstance(event, ev.ContractRecorded):
            told.append((event.contract, "plan", None))
        elif isinstance(event, ev.ContractProposed):
            by = event.proposal.task
            is_sealed = by and seals.covers(by)
            told.append((event.proposal.contract, by or "plan", None if is_sealed else event.proposal.why))
    unknown = [each for each in seen if each[0].digest not in {contract.digest for contract, _, _ in told}]
    report.history.extend(Version(c.version, c.digest, by, why, c) for c, by, why in (*unknown, *told) if c.id == id)
    return report


def compare(project: Project, old: str, new: str | None) -> Difference:
    """Compare two versions of a contract.

    Given only an id, compare the version on the target, or else the previous one, with the current one.
    """
    if new is not None:
        first = _resolve_version(project, old, None) if not _is_file(old) else None
        second = _resolve_version(project, new, first.id if first else None)
        return compare_contracts(first or _resolve_version(project, old, second.id), second)
    if _is_file(old) or "@" in old:
        named = _resolve_version(project, old, None)
        current = show_contract(project, named.id).terms
        return compare_contracts(current, named) if _is_file(old) else compare_contracts(named, current)
    report = show_contract(project, old)
    earlier = [each for each in report.history if each.digest != report.digest]
    before = next((each for each in earlier if each.digest == report.landed), earlier[-1] if earlier else None)
    return compare_contracts(before.terms if before else report.terms, report.terms)


def try_contracts(project: Project, id: str | None) -> list[CheckRun]:
    """Test one contract, or all landed ones, on the target with any unlanded sides merged in.

    Nothing is recorded, and no model is called.
    """
    reports = (
        [show_contract(project, id)]
        if id
        else [each for each in list_contracts(project).contracts if each.state == "landed"]
    )
    with Context.temporary(project, project.build_base().base, "contract") as context:
        return [run_once(context, _merge_sides(context, each), each.terms) for each in reports]


def accept(project: Project, id: str, digest: str | None, why: str | None) -> None:
    """Accept a contract on behalf of every side. While the sides differ, the owner must say which version."""
    require_owner("accept a contract")
    report = show_contract(project, id)
    with write(project) as tx:
        if report.state != "negotiating":
            raise Refused(
                "contract.agreed", f"{label_contract(report.terms)} is {report.state} already.", "harness status"
            )
        negotiated = tx.negotiation(ContractId(id))
        offered = {each.contract.digest: each.contract for each in negotiated.proposals}
        chosen = [contract for key, contract in offered.items() if key.startswith(digest or "")]
        if len(chosen) != 1:
            message = f"say which version of {id}: {', '.join(map(label_contract, offered.values()))}."
            raise BadInput("contract.which", message, f"harness contract accept {id} --digest DIGEST")
        negotiation.agree(tx, chosen[0], accept_as_owner(chosen[0]), why)
    stop_unwanted(project)


def retire(project: Project, id: str, why: str | None) -> TaskId | None:
    """Retire a contract. Return the task that takes its file off the target, or None if it has no file there."""
    require_owner("retire a contract")
    report, repository, tip = show_contract(project, id), project.repository, project.tip()
    change = None
    if landed := read_contracts(repository, tip).get(report.terms.id):
        spec = TaskSpec(id=TaskId(retirement_task_id(landed)), title=f"Retire the contract {id}", brief=why or "")
        change = (
            spec,
            prepare_candidate(
                project,
                spec,
                tip,
                repository.with_files(repository.objects.tree(tip), {contract_path(landed.id): None}),
            ),
        )
    with write(project) as tx:
        if contract := tx.find_contract(report.terms.id):
            tx.append(ev.ContractRetired(tasks=contract.parties, contract=contract.id, why=why))
        if change:
            add_prebuilt_task(tx, *change)
    stop_unwanted(project)
    return change[0].id if change else None


def _is_file(name: str) -> bool:
    return name.lower().endswith((".json", ".toml", ".yaml", ".yml"))


def _resolve_version(project: Project, name: str, id: str | None) -> Contract:
    """Return the version named by `ID`, `ID@VERSION`, `ID@DIGEST`, a contract's file, or a plan that holds `id`."""
    if _is_file(name):
        found = [each for each in read_contract_file(Path(name)) if id in (None, each.id)]
    else:
        report, wanted = show_contract(project, name.partition("@")[0]), name.partition("@")[2]
        matching = [
            each.terms
            for each in report.history
            if wanted == each.version or (len(wanted) > 3 and each.digest.startswith(wanted))
        ]
        found = matching[-1:] if wanted else [report.terms]
    if len(found) != 1:
        hint = (
            "name a contract first: harness contract diff ID FILE"
            if found
            else "`harness contract show ID` lists its versions"
        )
        raise BadInput("contract.unknown-version", f'"{name}" does not name one version of a contract.', hint)
    return found[0]


def _merge_sides(context: Context, report: ContractReport) -> Sha:
    """Return a commit of the base with the contract's unlanded sides merged in."""
    with context.project.ledger.read() as reader:
        open_ones = [c for c in reader.open_changesets() if report.terms in c.contracts and not c.is_previewed]
    if not open_ones:
        return context.base.commit
    if unbuilt := [task.id for task in open_ones[0].tasks if not task.build.candidate]:
        raise Refused("contract.unbuilt", f"{', '.join(unbuilt)} has no candidate to try.", "harness run")
    if isinstance(composed := compose_without_blame(context, open_ones[0]), Rework):
        raise Refused("contract.unmerged", f"{next(iter(composed.findings.values()))[0].text}.", "harness run")
    return composed.commit
