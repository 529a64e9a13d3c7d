"""Loads a suite: a starting repository, a plan, hidden tests, scheduled faults, and the owner's rules."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from harness.bundled import bundled
from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import Command, Count, Dollars, Files, Name, Seconds, Strings, Text, Written
from harness.model.base.ids import POLICY_FILE, Digest, digest, digest_bytes
from harness.model.config.plan import Plan, TaskSpec
from harness.model.config.policy import read_policy
from harness.model.memory.facts import FactType
from harness.model.records.reports import Severity
from harness.model.tasks import graph
from harness.tasks.plans.reading import read_with_source
from harness.tools.trials.history.replay import MISTAKES

SUITE_FILE, SCRIPT_FILE = "suite.toml", "script.toml"
IGNORED_NAMES = ("__pycache__", ".git", ".DS_Store")
Share = Annotated[float, Field(ge=0, le=1)]
_Place = tuple[str, *tuple[str | int, ...]]
"""A file, and the path to a value in it."""


class HiddenTest(Written):
    task: Name = Field(description="The task that it accepts, which may be one that only the owner would add.")
    run: Command = Field(description="In the final tree.")
    hidden: Files = Field(("hidden",), min_length=1, description="It must pass with one of these folders copied in.")
    severity: Severity = "major"
    flow: bool = Field(False, description="It tries real parts together.")
    timeout: Seconds = 600
    network: bool = Field(False, description="Whether it may use the network in its sandbox.")


class Fault(Written):
    kind: Literal["kill", "outage"]
    after: Annotated[Count, Field(gt=0)] = Field(1, description="It strikes when this many workers have started.")
    delay: Seconds = Field(0.5, description="For a kill, how much later.")
    lasts: Seconds = Field(5, description="For an outage.")


class Rule(Written):
    when: Text = Field(description="Words in what the owner is asked.")
    say: Text = "Use your own judgement."
    task: TaskSpec | None = Field(None, description="One that the owner then adds to the plan.")
    avoidable: bool = True


class Owner(Written):
    minutes: Annotated[float, Field(ge=0)] = Field(5, description="Counted for each visit.")
    delay: Seconds = Field(1, description="Really waited, before each visit.")
    patience: Count = Field(3, description="Visits, before the owner gives a run up.")
    rule: tuple[Rule, ...] = ()


class SuiteFact(Written):
    """In the harness's memory, and in any other arm's notes."""

    text: Text
    type: FactType = "observation"
    files: Files = ()
    needed_by: Strings = ()
    stale_for: Strings = ()


class Suite(Written):
    about: str = ""
    repository: Text = Field("repository", description="The folder of the starting files, with their harness.toml.")
    time_limit: Seconds = 4 * 3600
    hide: Strings = Field((), description="Other folders that no arm may read.")
    test: tuple[HiddenTest, ...] = Field(min_length=1)
    fault: tuple[Fault, ...] = ()
    owner: Owner = Owner()
    fact: tuple[SuiteFact, ...] = ()
    arms: dict[Name, Command] = {}


class Step(Written):
    """What a scripted builder does. It takes the last step of its task whose conditions all hold."""

    task: Name
    told: Strings = Field((), description="Its prompt has all of these.")
    sees: dict[str, str] = Field({}, description="Each of these files has that text.")
    agents: Strings = Field((), description="It is one of these.")
    seconds: Seconds | None = None
    files: dict[str, str] = {}
    folder: str | None = Field(None, alias="copy", description="A folder of the suite, to lay over the worktree.")
    remove: Files = ()
    question: Text | None = None


class Mistakes(Written):
    """The shares of tasks whose first try has each mistake, in a suite that replays history."""

    wrong: Share = Field(0, description="The checks fail.")
    removed: Share = Field(0, description="It breaks older tests, and deletes them.")
    forgotten: Share = Field(0, description="A part is missing, with its tests.")
    caught: Share = Field(0, description="The share of the last two kinds that the reviewer finds.")


class Script(Written):
    build_time: Seconds = 2
    longest_build: Seconds | None = Field(None, description="With it, builds take evenly from `build_time` to this.")
    review_time: Seconds = 0.7
    longest_review: Seconds | None = Field(None, description="The same, for reviews.")
    replay: Text | None = Field(None, description="The real changes, as `trial new --history` writes them.")
    mistakes: Mistakes = Mistakes()
    usd: Dollars | None = Field(None, description="What each call claims to cost.")
    rejects: dict[str, str] = Field({}, description="Text in a diff, and the finding that a reviewer makes of it.")
    step: tuple[Step, ...] = ()


@dataclass(frozen=True)
class LoadedSuite:
    folder: Path
    rules: Suite
    plan: Plan
    policy: dict[str, Any]
    """As it is written."""
    script: Script | None

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def repository(self) -> Path:
        return (self.folder / self.rules.repository).resolve()

    @property
    def digest(self) -> Digest:
        return digest([digest_folder(self.folder), digest_folder(self.repository)])


def bundled_suites() -> list[str]:
    return sorted(file.parent.name for file in bundled("trials/suites").glob(f"*/{SUITE_FILE}"))


def load_suite(name: str) -> LoadedSuite:
    """Load and validate a suite, given its folder, its file or a bundled suite's name."""
    places = (Path(name), Path(name).parent if name.endswith(SUITE_FILE) else None, bundled("trials/suites") / name)
    if not (folder := next((each.resolve() for each in places if each and (each / SUITE_FILE).is_file()), None)):
        hint = did_you_mean(name, bundled_suites(), f"name a folder, or one of {', '.join(bundled_suites())}")
        raise BadInput("suite.unknown", f'there is no suite "{name}".', hint)
    rules_file = read_source(folder / SUITE_FILE)
    rules = documents.read(Suite, rules_file.data, rules_file, "suite")
    (plan, plan_file), start = read_with_source(folder / "plan.toml"), folder / rules.repository
    policy, script = read_source(start / POLICY_FILE), None
    written, script_file = documents.parse(policy.data, policy, "suite"), documents.Source(SCRIPT_FILE, b"")
    if (in_force := read_policy(policy.data, policy)).service:
        raise BadInput("suite.unsupported", f"{policy}: a trial cannot start services.", "start them in the check")
    if any(check.browser for check in (*in_force.check, *(own for task in plan.task for own in task.check))):
        raise BadInput("suite.unsupported", f"{folder}: a trial cannot run browser checks.", "use a command instead")
    if (folder / SCRIPT_FILE).exists():
        script_file = read_source(folder / SCRIPT_FILE)
        script = documents.read(Script, script_file.data, script_file, "suite")
    if start.resolve() in (folder, *folder.parents):
        raise BadInput("suite.invalid", f"{folder}: its repository holds the suite.", "keep the two apart")
    steps = list(enumerate(script.step if script else ()))
    in_script = [(step.task, (script_file, "step", n, "task")) for n, step in steps]
    _check_tasks(rules, rules_file, plan, plan_file, in_script)
    needed: list[tuple[Path, _Place]] = [(start / name, (policy, "context")) for name in in_force.context]
    needed += [(folder / step.folder, (script_file, "step", n, "copy")) for n, step in steps if step.folder]
    needed += [(folder / script.replay, (script_file, "replay"))] if script and script.replay else []
    for n, test in enumerate(rules.test):
        if "hidden" in test.model_fields_set:
            needed += [(folder / name, (rules_file, "test", n, "hidden")) for name in test.hidden]
    for path, place in needed:
        if not path.exists():
            hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*")), "add it, or fix the name")
            raise BadInput("suite.invalid", f"{documents.locate(*place)}: it names {path}, which is not there.", hint)
    if script:
        _check_mistakes(folder, script, script_file)
    return LoadedSuite(folder, rules, plan, written, script)


def _check_mistakes(folder: Path, script: Script, script_file: documents.Source) -> None:
    """Raise if a mistake has a rate, and no task's builder could make it."""
    if not (wanted := [kind for kind in MISTAKES if getattr(script.mistakes, kind)]):
        return
    tasks = json.loads((folder / script.replay).read_bytes())["tasks"].values() if script.replay else ()
    for kind in wanted:
        if not any(kind in task["mistakes"] for task in tasks):
            message = f"{documents.locate(script_file, 'mistakes', kind)}: no task allows this mistake."
            raise BadInput("suite.invalid", message, "set it to 0, or make the suite with --history and --mistakes")


def read_source(file: Path, hint: str = "see docs/reference/trials.md for a suite's files") -> documents.Source:
    try:
        with file.open("rb") as stream:
            return documents.Source(str(file), stream.read(documents.LARGEST + 1))
    except OSError as error:
        raise BadInput("suite.unreadable", f"{file}: {error.strerror}.", hint) from None


def _check_tasks(
    rules: Suite, rules_file: str, plan: Plan, plan_file: str, in_script: Iterable[tuple[str, _Place]]
) -> None:
    specs = {task.id: task for task in (*plan.task, *(rule.task for rule in rules.owner.rule if rule.task))}
    for task, place in (*_list_task_references(rules, rules_file, plan, plan_file), *in_script):
        if task not in specs:
            message = f'{documents.locate(*place)}: there is no task "{task}".'
            raise BadInput("suite.unknown-task", message, did_you_mean(task, specs, "add it"))
    graph.refuse_cycles(specs, plan.contract, plan_file, [task.id for task in plan.task])
    if untested := [task for task in specs if not any(test.task == task for test in rules.test)]:
        raise BadInput("suite.untested", f'{rules_file}: no hidden test is for "{untested[0]}".', "add a [[test]]")


def _list_task_references(rules: Suite, rules_file: str, plan: Plan, plan_file: str) -> Iterator[tuple[str, _Place]]:
    yield from ((test.task, (rules_file, "test", n, "task")) for n, test in enumerate(rules.test))
    for n, fact in enumerate(rules.fact):
        for key in ("needed_by", "stale_for"):
            yield from ((task, (rules_file, "fact", n, key)) for task in getattr(fact, key))
    for n, rule in enumerate(rules.owner.rule):
        after = rule.task.after if rule.task else ()
        yield from ((task, (rules_file, "owner", "rule", n, "task", "after")) for task in after)
    for n, spec in enumerate(plan.task):
        yield from ((task, (plan_file, "task", n, "after")) for task in spec.after)
    for n, contract in enumerate(plan.contract):
        yield from ((task, (plan_file, "contract", n)) for task in contract.parties)


def digest_folder(folder: Path) -> Digest:
    def content(file: Path) -> object:
        return (
            str(file.readlink()) if file.is_symlink() else [digest_bytes(file.read_bytes()), os.access(file, os.X_OK)]
        )

    return digest({ascii(str(file.relative_to(folder))): content(file) for file in _walk_files(folder)})


def _walk_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in IGNORED_NAMES]
        yield from (Path(parent, name) for name in names if name not in IGNORED_NAMES)
