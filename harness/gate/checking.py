"""Runs the first half of the gate, cheapest part first: merge, scope, checks, contracts."""

from harness.gate import checks
from harness.gate.blame import assign_blame
from harness.gate.leaks import check_for_secrets, find_copied_lines
from harness.gate.placing import merge_on_trial, record_trial
from harness.gate.results.examining import examine_tests
from harness.ledger.ledger import Writer
from harness.model.gate.risks import find_opaque_files, find_risks, find_size_risks
from harness.model.gate.scope import is_contract_file
from harness.model.gate.weakening import find_weakened_tests
from harness.model.records.events import ChangesetChecked
from harness.model.records.work import Checked, Operation
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Hold, Rework
from harness.project.workspace.context import Context
from harness.system.git.history import read_diff
from harness.tasks import operations
from harness.tasks.compose import Composed
from harness.tasks.rework import record_setback
from harness.tasks.stacking import MergedStack
from harness.tasks.writes import write


def check_changeset(context: Context, operation: Operation, changeset: Changeset) -> None:
    """Check a changeset on what it stands on, and record that it passed, is sent back or is held.

    The outcome is dropped if the changeset or a pinned design has changed meanwhile.
    """
    with context.project.ledger.read() as reader:
        pins = reader.pins()
    outcome: Checked | Rework | Hold | None = check_for_secrets(context, changeset)
    if not outcome:
        context.control.say("merging")
        trial = merge_on_trial(context, changeset, operation.stack)
        with write(context.project) as tx:
            if not operations.is_still_wanted(tx, operation):
                return operations.end_operation(tx, operation, "its changeset has changed")
            record_trial(tx, changeset, trial)
            if isinstance(trial.outcome, Rework):
                return _record_outcome(tx, context, operation, trial.outcome)
        outcome = _examine(context, trial.beneath, trial.outcome)
    with write(context.project) as tx:
        if not operations.is_still_wanted(tx, operation):
            operations.end_operation(tx, operation, "its changeset has changed")
        elif tx.pins() != pins:
            operations.end_operation(tx, operation, "a design has been pinned meanwhile")
        else:
            _record_outcome(tx, context, operation, outcome)
    return None


def _record_outcome(tx: Writer, context: Context, operation: Operation, outcome: Checked | Rework | Hold) -> None:
    if isinstance(outcome, Checked):
        tx.append(ChangesetChecked(tasks=operation.tasks, checked=outcome))
    else:
        record_setback(tx, operation.tasks, outcome, context.policy)
    operations.end_operation(tx, operation, "passed" if isinstance(outcome, Checked) else "did not pass")


def _examine(context: Context, beneath: MergedStack, composed: Composed) -> Checked | Rework | Hold:
    base, changeset, protection = beneath.tip, composed.changeset, context.protection
    context.repository.keep(composed.commit, "checked")
    label = "the pair" if len(changeset.tasks) > 1 else "the candidate"
    tree = checks.make_tree(context, composed.commit, label, [changeset], base)
    required = checks.list_required(context, "candidate", tree, composed.changed, [changeset])
    while isinstance(runs := checks.run_all(context, tree, required), checks.Failed):
        if fault := assign_blame(context, context.base.commit, changeset, runs, beneath):
            return fault  # Otherwise that check has now passed, and is not run again.
    diff, rules = read_diff(context.repository, base, composed.commit, "--unified=0"), context.policy.review.risk
    patches = {path: patch for path, patch in diff.patches.items() if not is_contract_file(path)}
    tests = examine_tests(context, tree, changeset, list(zip(required, runs, strict=True)), patches)
    if tests.findings:
        return Rework(findings=dict.fromkeys(changeset.ids, tests.findings))
    unconfirmed = {"already-done": "its builder says that it is done already, and no reviewer confirms that"}
    return Checked(
        subject=changeset.subject,
        policy=context.base.policy_digest,
        base=base,
        commit=composed.commit,
        protected=composed.protected,
        rewrites=tuple(
            name for name in context.policy.roles.review if protection.find_program_changes(name, composed.changed)
        ),
        runs=runs,
        tests=tests.tests,
        removals=tests.removals,
        opaque=find_opaque_files(patches),
        weakened=(weakened := find_weakened_tests(patches)),
        risks=find_risks(rules, composed.changed, patches, weakened or [each.name for each in tests.removals])
        | find_size_risks(rules, diff.unread, has_copied_files=bool(context.provided))
        | find_copied_lines(context, patches)
        | (unconfirmed if changeset.is_done_already and not context.policy.review.approvals else {}),
    )
