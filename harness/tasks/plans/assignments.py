"""Writes the assignment for a task's share of a task list: its brief, its criteria, its files and what it waits for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from harness.model.base.ids import TaskId
from harness.model.config.plan import TaskSpec
from harness.tasks.plans.importers.protocol import DONE, Step, TaskList, join_paragraphs
from harness.tasks.plans.matching import Share

_WORD = re.compile(r"(?:[\w.@+:/~$*{}<>-]|\[[\w.]+\]|(?<=/)\([\w-]+\))+")
_PATH = re.compile(r"(?:[\w.@+()\[\]-]+/)*[\w.@+\[\]-]*")
_SUFFIX = re.compile(
    r"\.(?:astro|c|cc|cfg|cjs|cpp|cs|css|csv|dart|ex|exs|go|gradle|graphql|h|hpp|html|ini|java|js|json|jsx|kt|kts|lock"
    r"|lua|md|mdx|mjs|php|prisma|proto|py|rb|rs|rst|scala|scss|sh|sql|svelte|swift|tf|toml|ts|tsx|txt|vue|xml|ya?ml)"
)
_LIBRARY = re.compile(r"[A-Z]\w*\.js|(?:node|next|nuxt|vue|react|express|three|chart|d3)\.js")


def write_spec(task_list: TaskList, share: Share, steps: Sequence[Step], after: Sequence[TaskId]) -> TaskSpec:
    """Return the task that builds these steps of a share, or its whole item if that has none."""
    item, wanted = share.item, {step.label for step in steps}
    is_partial = any(step.label not in wanted for step in item.steps)
    details = [f"### {step.text}\n\n{step.details}" for step in steps if step.details]
    where = f"This task comes from the list in `{task_list.file}`."
    where += (
        " Do only the steps that are named here: the others are done, or are not for this task." if is_partial else ""
    )
    where += " The list is the owner's: the change must not edit it, or mark anything in it as done."
    where += f" Its spec is in `{'`, `'.join(task_list.spec)}`: read what bears on this task." if task_list.spec else ""
    text = " ".join([item.title, item.brief, *(f"{step.text} {step.details}" for step in steps)])
    paths = list(dict.fromkeys(_find_paths(text, (task_list.file, *task_list.spec))))
    in_full = {posixpath.basename(path) for path in paths if "/" in path}
    return TaskSpec(
        id=share.id,
        title=item.title,
        brief=join_paragraphs(item.brief, item.background, where, *details),
        criteria=tuple(re.sub(r"\n+", "\n  ", each) for each in (*(step.text for step in steps), *item.criteria)),
        after=tuple(after),
        touches=tuple(path for path in paths if path not in in_full),
        task_list=task_list.file,
        priority=item.priority,
    )


def _find_paths(text: str, documents: Collection[str]) -> Iterator[str]:
    """Yield a pattern for each file that a text names, other than these documents or what is in them."""
    for word in _WORD.findall(text):
        path = re.sub(r":[\d:-]*$", "", word.strip("*").rstrip(".:")).removeprefix("./")
        is_file = (
            _PATH.fullmatch(path) and _SUFFIX.fullmatch(PurePosixPath(path).suffix) and ".." not in path.split("/")
        )
        is_document = any(
            f"/{each}".endswith(f"/{path}") or path.startswith((f"{each}/", f"{posixpath.basename(each)}/"))
            for each in documents
        )
        if is_file and not (is_document or path.startswith("./") or _LIBRARY.fullmatch(posixpath.basename(path))):
            yield re.sub(r"[][]", r"\\\g<0>", path)


def find_prerequisites(
    task_list: TaskList, shares: Sequence[Share], finished: Collection[TaskId]
) -> dict[TaskId, list[TaskId]]:
    """Return what each task comes after: the tasks of the items that its item needs, and its item's older ones."""
    tasks: dict[str, list[TaskId]] = defaultdict(list)
    for share in shares:
        tasks[share.item.label].append(share.id)
    needed: dict[str, list[TaskId]] = {}
    for item in task_list.items:
        found = [id for label in item.after for id in tasks[label]]
        for label in item.after if task_list.is_sequence else ():
            if all(id in finished for id in tasks[label]):
                found += [id for id in needed[label] if id not in finished]
        needed[item.label] = list(dict.fromkeys(found))
    return {id: [*needed[label], *own[:place]] for label, own in tasks.items() for place, id in enumerate(own)}


def leave_out_blocked(task_list: TaskList) -> TaskList:
    """Leave out each item that needs one which is neither done nor to be built, or is not in the list."""
    items = {item.label: item.but(left_out=DONE) if item.is_done else item for item in task_list.items}
    for label, item in items.items():
        if item.steps and not item.left_out and all(step.left_out for step in item.steps):
            reason = item.steps[0].left_out
            items[label] = item.but(left_out=reason, holds_up=not task_list.is_sequence)
    dependants: dict[str, list[str]] = defaultdict(list)
    for item in items.values():
        for label in item.after:
            dependants[label].append(item.label)
    causes = [(label, label) for label in dependants if label not in items or items[label].holds_up]
    for label, cause in causes:  # It grows as more are left out.
        reason = f"as they wait for {cause}" + ("" if cause in items else ", which is not in the list")
        for other in (each for each in dependants.get(label, ()) if not items[each].left_out):
            items[other] = items[other].but(left_out=reason, holds_up=True)
            causes.append((other, cause))
    return task_list.but(items=tuple(items.values()))
