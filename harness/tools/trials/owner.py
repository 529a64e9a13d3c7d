"""Plays the owner in a trial: answers by the suite's rules, and counts each visit."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from harness.ledger.status import InboxItem, read_status
from harness.model.base.errors import HarnessError
from harness.model.base.text import one_line
from harness.project.project import Project
from harness.tasks import alerts, decisions, outages
from harness.tasks.plans.loading import load_plan
from harness.tools.trials.measures import Visit
from harness.tools.trials.suite import Owner, Rule
from harness.tools.trials.testbed import Testbed

AVOIDABLE = (
    "An intervention is one visit by the owner, however many things it settles. It is avoidable unless all that it "
    "does is to restart an arm that a scheduled fault killed, or to answer what the suite's rules mark as "
    "unavoidable. The owner believes an arm that says it is done."
)


class ScriptedOwner:
    def __init__(self, rules: Owner, testbed: Testbed, now: Callable[[], float], project: Project | None) -> None:
        """Set up the owner. `project` is given only for a harness arm, which asks through its inbox."""
        self._rules, self._testbed, self._now, self._project = rules, testbed, now, project
        self._noticed_at: float | None = None
        self._handled: set[tuple[str, str, float | None]] = set()
        self.visits: list[Visit] = []

    @property
    def will_answer(self) -> bool:
        return len(self.visits) < self._rules.patience

    def answer(self, question: str) -> str:
        if not self.will_answer:
            return "The owner does not answer."
        time.sleep(self._rules.delay)
        self._record_visit(question, [rule := self._find_rule(question)])
        return rule.say + (f" I have added the task {rule.task.id} to the plan." if rule.task else "")

    def check_inbox(self) -> None:
        """Answer a running harness's inbox, as promptly as another arm's question would be answered."""
        if self.will_answer and (items := self._read_inbox()):
            self._noticed_at = self._noticed_at or self._now()
            if self._now() >= self._noticed_at + self._rules.delay:
                self._handle(items, [])
        else:
            self._noticed_at = None

    def restart(self, *, was_killed: bool, visits_before: int) -> bool:
        """Visit an arm that has stopped, and return whether to start it again.

        A harness that has just been answered is restarted as part of that same visit.
        """
        items = self._read_inbox()
        if self._project and not (items or was_killed) and self.visits[visits_before:]:
            return True
        if not self.will_answer:
            return False
        time.sleep(max((self._noticed_at or self._now()) + self._rules.delay - self._now(), 0))
        why = "it was killed" if was_killed else "it stopped with work undone"
        self._handle(items, [Rule(when=why, avoidable=not was_killed)] if was_killed or not items else [])
        return True

    def _read_inbox(self) -> list[InboxItem]:
        items = read_status(self._project.ledger.database).inbox if self._project else []
        return [item for item in items if (item.id, item.reason, item.since) not in self._handled]

    def _handle(self, items: Sequence[InboxItem], also: Sequence[Rule]) -> None:
        rules = [self._find_rule(f"{item.id}: {item.reason}") for item in items]
        self._record_visit(
            "; ".join([*(rule.when for rule in also), *(item.reason for item in items)]), [*also, *rules]
        )
        for item, rule in zip(items, rules, strict=True):
            self._handled.add((item.id, item.reason, item.since))
            with suppress(HarnessError):  # It may have been resolved in the meantime.
                self._act(item, rule)
        self._noticed_at = None

    def _act(self, item: InboxItem, rule: Rule) -> None:
        project, verb, name = self._project, item.next.split()[1:2], item.task or item.id.partition(":")[2]
        assert project
        if rule.task:
            load_plan(project, self._testbed.plan.but(request=None), "the plan")
        if verb == ["answer"] and item.task:
            decisions.answer(project, name, rule.say)
        elif verb == ["retry"]:
            decisions.retry(project, item.next.split()[2], None)
        elif verb == ["approve"]:
            decisions.approve(project, name, None)
        elif verb == ["agents"]:
            outages.retry_agent(project, name)
        elif verb == ["add"] and not rule.task:
            decisions.defer(project, name, rule.say)
        elif not item.task and verb != ["add"]:
            alerts.dismiss(project, item.id)

    def _find_rule(self, text: str) -> Rule:
        return next((rule for rule in self._rules.rule if rule.when.casefold() in text.casefold()), Rule(when="else"))

    def _record_visit(self, why: str, rules: Sequence[Rule]) -> None:
        for spec in (rule.task for rule in rules if rule.task):
            self._testbed.add_task(spec)
        avoidable = any(rule.avoidable for rule in rules)
        self.visits.append(
            Visit(
                asked_at=max(self._now() - self._rules.delay, 0),
                at=self._now(),
                why=one_line(why),
                avoidable=avoidable,
                minutes=self._rules.minutes,
            )
        )
