"""Lifts holds and cool-downs when a new run starts."""

from harness.ledger.ledger import Writer
from harness.model.gate.pull_rules import MOST_MERGES
from harness.model.records.events import AgentTakenBack, ForgeSetAside, PullRecorded, TaskHeld


def lift_holds(tx: Writer) -> None:
    """Release held tasks, and retry the pull requests, forge and agents that were given up on.

    Starting a run is how the owner says that an obstacle may have gone.
    """
    if held := tuple(task.id for task in tx.open_tasks() if task.hold or task.delivery.not_before > tx.now):
        tx.append(TaskHeld(tasks=held, hold=None))
    for pull in (each for each in tx.live_pulls() if each.merges >= MOST_MERGES):
        tx.append(PullRecorded(tasks=pull.tasks, pull=pull.but(merges=0), change="may be merged again"))
    if (rest := tx.forge_backoff()) and not rest.until:
        tx.append(ForgeSetAside(rest=None))
    for name, record in tx.availability().items():
        if record.down:
            tx.append(AgentTakenBack(agent=name))
