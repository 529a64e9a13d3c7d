"""Refuses a plan that names what the board lacks, or asks for what the policy does not give."""

from collections.abc import Collection, Iterable

from harness.ledger.artifacts import Artifacts
from harness.ledger.reader import Reader
from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.ids import POLICY_FILE
from harness.model.config.plan import Plan, TaskSpec
from harness.model.config.policy import NO_REPORT, Policy
from harness.model.scheduling.grants import find_excesses
from harness.model.tasks.commit_messages import explain_bad_subject


def vet_plan(reader: Reader, plan: Plan, source: str, policy: Policy | None) -> None:
    """Raise for the first fault in a plan. Its tasks must be redacted already, to compare with those on the board."""
    _refuse_unknown_names(reader, plan, source)
    for place, spec in enumerate(plan.task):
        _refuse_unread_attachments(spec, source)
        if policy:
            _refuse_bad_subject(reader, spec, source, place, policy)
            _refuse_unreported_tests(spec, source, place, policy)
            _refuse_unfit_agent(spec, source, place, policy)
            _refuse_wider_grant(reader, spec, source, policy)


def refuse_absent_attachments(reader: Reader, artifacts: Artifacts, specs: Iterable[TaskSpec], source: str) -> None:
    """Refuse a digest that was written by hand and names nothing, since the ledger would then seem damaged."""
    for spec in (each for each in specs if each.attach):
        known = task.spec.attach if (task := reader.find_task(spec.id)) else ()
        for each in spec.attach:
            if each.digest and not (each in known or artifacts.is_intact(each.digest) or reader.forgotten(each.digest)):
                message = f'{source}: task "{spec.id}" attaches {each.file} by a digest that is not stored.'
                raise BadInput("attachment.unknown", message, _explain_attaching(spec))


def _refuse_unread_attachments(spec: TaskSpec, source: str) -> None:
    if unread := [each.file for each in spec.attach if not each.digest]:
        message = f'{source}: task "{spec.id}" attaches {unread[0]}, and no file is read from here.'
        raise BadInput("attachment.unread", message, _explain_attaching(spec))


def _explain_attaching(spec: TaskSpec) -> str:
    return f"give only its path in a plan file, or use harness add TITLE --id {spec.id} --attach FILE"


def _refuse_unknown_names(reader: Reader, plan: Plan, source: str) -> None:
    tasks = {*reader.task_ids(), *(spec.id for spec in plan.task)}
    obligations = {*reader.obligations(), *(obligation.id for obligation in plan.obligation)}
    for place, spec in enumerate(plan.task):
        who = f'task "{spec.id}"'
        for n, other in enumerate(spec.after):
            _require("task", other, tasks, f"{who} comes after", source, "task", place, "after", n)
        if spec.follows:
            _require("task", spec.follows, tasks, f"{who} follows", source, "task", place, "follows")
        for n, obligation in enumerate(spec.covers):
            _require("obligation", obligation, obligations, f"{who} covers", source, "task", place, "covers", n)
    for place, contract in enumerate(plan.contract):
        for party in contract.parties:
            side = "producer" if party == contract.producer else "consumers"
            _require("task", party, tasks, f'contract "{contract.id}" names the task', source, "contract", place, side)


def _require(kind: str, name: str, known: Collection[str], who: str, source: str, *where: str | int) -> None:
    if name not in known:
        hint = did_you_mean(name, known, f"define that {kind}, or remove the reference")
        message = f'{documents.locate(source, *where)}: {who} "{name}", which does not exist.'
        raise BadInput(f"plan.unknown-{kind}", message, hint)


def _refuse_wider_grant(reader: Reader, spec: TaskSpec, source: str, policy: Policy) -> None:
    """Raise if a new or edited task asks for more than the policy grants.

    A task that is unchanged, or only paused, is not refused for a policy that has narrowed since. It gets less.
    """
    if not (excess := next(find_excesses(spec, policy), None)):
        return
    if not ((old := reader.find_task(spec.id)) and old.spec.but(paused=spec.paused) == spec):
        hint = f"a task can only narrow the run's grant: ask for less, or widen {POLICY_FILE}"
        raise BadInput("plan.wider-grant", f'{source}: task "{spec.id}" asks for {excess}.', hint)


def _refuse_unfit_agent(spec: TaskSpec, source: str, place: int, policy: Policy) -> None:
    if spec.agent is None:
        return
    _require("agent", spec.agent, policy.agents, f'task "{spec.id}" asks for the agent', source, "task", place, "agent")
    able = policy.agents[spec.agent].capabilities
    if not able.has_tools:
        message = f'{source}: task "{spec.id}" asks for {spec.agent}, a chat agent, which cannot build.'
        raise BadInput("plan.cannot-build", message, "name another agent, or none")
    if able.needs_network and spec.network is False:
        message = f'{source}: task "{spec.id}" has network = false, and {spec.agent} cannot be kept from it.'
        raise BadInput("plan.cannot-build", message, "name another agent, or none")


def _refuse_bad_subject(reader: Reader, spec: TaskSpec, source: str, place: int, policy: Policy) -> None:
    """Raise if a task's commit message is new, and breaks the policy's rule for subjects."""
    if not (why := spec.message and explain_bad_subject(spec.message, policy.subject)):
        return
    if not ((old := reader.find_task(spec.id)) and old.spec.message == spec.message):
        where = documents.locate(source, "task", place, "message")
        raise BadInput("plan.subject", f"{where}: {why}.", "reword it, or leave it to the builder")


def _refuse_unreported_tests(spec: TaskSpec, source: str, place: int, policy: Policy) -> None:
    """Raise if a task is to be judged by its tests, and the policy has no check that reports them."""
    if spec.proof and not policy.reads_tests:
        where = documents.locate(source, "task", place, "proof")
        raise BadInput("plan.proof", f"{where}: {NO_REPORT}.", "add `report` to a check in the policy")
    if spec.mends:
        checks = [check.name for check in policy.check if check.report]
        _require("check", spec.mends, checks, f'task "{spec.id}" mends the tests of', source, "task", place, "mends")
