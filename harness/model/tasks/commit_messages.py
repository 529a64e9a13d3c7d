"""Writes the commit messages of a landing."""

import textwrap
from collections.abc import Sequence

from harness.model.base.ids import RECEIPT_TRAILER, TASK_TRAILER, Digest
from harness.model.base.markup import disarm_keywords
from harness.model.base.text import count, one_line
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task

_WIDTH = 72


def write_changeset_message(changeset: Changeset, receipt: Digest | None = None, about: str | None = None) -> str:
    """Return the commit message for one changeset.

    It names no agent, because reviewers see this commit too. `about` is for a pull request's commit, which they do not
    see.
    """
    tasks = sorted(changeset.tasks, key=lambda task: task.position)
    title = join_titles(changeset, 10_000)
    subject = one_line(title, _WIDTH)
    body = [] if subject == title or len(tasks) > 1 else [_wrap(title)]
    for task in tasks:
        body += [_wrap(f"{task.id}: {task.spec.title}")] if len(tasks) > 1 else []
        body += _explain_task(task)
    body += [
        _wrap(f"Contract {c.id} {c.version}: {c.producer} produces for {', '.join(c.consumers)}.")
        for c in changeset.contracts
    ]
    closes = [f"Closes #{task.spec.issue}." for task in tasks if task.spec.issue]
    if about or closes:
        subject, *body = map(disarm_keywords, (subject, *body, *([_wrap(about)] if about else [])))
    return _join_message(subject, [*body, *closes], [f"{TASK_TRAILER}: {task.id}" for task in tasks], receipt)


def join_titles(changeset: Changeset, limit: int) -> str:
    return one_line("; ".join(t.spec.title for t in sorted(changeset.tasks, key=lambda task: task.position)), limit)


def write_train_message(changesets: Sequence[Changeset], receipt: Digest) -> str:
    tasks = [task for changeset in changesets for task in changeset.tasks]
    subject = one_line(f"Land {count(len(tasks), 'task')}: {', '.join(task.id for task in tasks)}", _WIDTH)
    body = "\n".join(_wrap(f"{task.id}: {task.spec.title}", "- ") for task in tasks)
    return _join_message(
        subject, [disarm_keywords(body) if any(task.spec.issue for task in tasks) else body], [], receipt
    )


def _explain_task(task: Task) -> list[str]:
    opening = task.spec.brief.strip().split("\n\n")[0]
    criteria = "\n".join(_wrap(criterion, "- ") for criterion in task.spec.criteria)
    return [part for part in (_wrap(opening), criteria) if part]


def _wrap(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        one_line(text, 1000),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _join_message(subject: str, body: list[str], trailers: list[str], receipt: Digest | None) -> str:
    """Join the parts of a commit message, with the trailers last.

    Git reads trailers from the last paragraph alone, so nothing in a title or brief can pose as one.
    """
    trailers = [*trailers, f"{RECEIPT_TRAILER}: {receipt}"] if receipt else trailers
    return "\n\n".join([subject, *body, "\n".join(trailers)]) + "\n"
