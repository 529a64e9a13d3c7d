"""Makes the commits that land a changeset: one of harness's own, or those that a person offered, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.ledger.reader import Reader
from harness.model.base.ids import FORGE_LIMIT, Digest, OperationId, Sha
from harness.model.config.policy import Policy
from harness.model.gate.verdicts import select_valid_reviews
from harness.model.records import events as ev
from harness.model.records.work import Actor
from harness.model.tasks import commit_messages as messages
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task
from harness.project.secrets import has_leak_in_history
from harness.project.workspace.context import Context
from harness.system.git.command import decode_output
from harness.system.git.history import AuthoredCommit, Commit
from harness.system.git.merge import open_merger
from harness.system.git.repository import Author
from harness.tasks.compose import Composed
from harness.tasks.offered_commits import list_own_commits

_MOST_COMMITS = 100
"""Of one person's offer. More land as one."""


@dataclass(frozen=True)
class PlannedCommit:
    """A commit that is yet to be made, since its message may have to name a receipt for its tree."""

    tree: Sha
    message: str
    trailers: tuple[str, ...]
    is_persons: bool
    author: Author | None = None
    """None is the owner."""


def plan_commits(
    context: Context, composed: Composed, onto: Sha, about: str | None = None, pushed: Sequence[AuthoredCommit] = ()
) -> list[PlannedCommit]:
    """Return the commits that take the tree `onto` to a composed changeset's.

    A person's commits keep their authors and messages. If anything is left, such as an agent's repair, one more commit
    has it. `pushed` are commits of theirs that a pull request already has, and `about` is what its commit adds.
    """
    changeset = composed.changeset
    offered = [commit for task in changeset.tasks for commit in _list_offered(context, task)]
    theirs = [*offered, *pushed]
    is_replayed = len(changeset.tasks) == 1 and not (pushed or changeset.tasks[0].spec.message)
    trees = _replay(context, offered, onto) if is_replayed else []
    tasks = tuple(messages.list_task_trailers(changeset))
    planned = [
        PlannedCommit(tree, messages.clean_persons_message(each.message), tasks, True, each.author)
        for tree, each in zip(trees, theirs, strict=False)
    ]
    is_squashed = context.policy.landing.uses_forge and context.policy.forge.merge == "squash"
    folded = theirs if is_squashed or pushed else theirs[len(planned) :]
    by_hand = any(each.kind == "external" for each in changeset.builders)
    owner = context.owner_name if by_hand else ""
    with context.project.ledger.read() as reader:
        builders, reviewers = (
            _list_builders(reader, changeset, owner),
            _list_reviewers(reader, changeset, context.policy),
        )
    if planned and planned[-1].tree == composed.tree:
        closing = messages.list_closing_paragraphs(changeset, about)
        last = replace(planned[-1], message=messages.add_paragraphs(planned[-1].message, closing))
        return [*planned[:-1], replace(last, trailers=(*_credit_people(folded), *reviewers, *tasks))]
    is_persons = all(task.spec.message or _is_by_person(task) for task in changeset.tasks)
    message = messages.write_changeset_message(changeset, about)
    only_theirs = folded and not (planned or pushed) and all(map(_is_by_person, changeset.tasks))
    trailers = (*_credit_people(folded), *builders, *reviewers, *tasks)
    return [
        *planned,
        PlannedCommit(composed.tree, message, trailers, is_persons, folded[0].author if only_theirs else None),
    ]


def make_commits(context: Context, planned: Sequence[PlannedCommit], parent: Sha, receipt: Digest | None) -> Sha:
    """Make the planned commits as the owner, and return the last. That one names the receipt, if one is given."""
    secrets = context.project.ledger.secrets
    for each in planned:
        named = receipt if each is planned[-1] else None
        message = messages.add_trailers(each.message, each.trailers, named, is_persons=each.is_persons)
        parent = context.committer(each.tree, [parent], secrets.redact_text(message), each.author)
    return parent


def _is_by_person(task: Task) -> bool:
    return bool(task.build.candidate and task.build.candidate.has_commits)


def _list_offered(context: Context, task: Task) -> list[AuthoredCommit]:
    work = task.history.submitted
    is_here = work and context.repository.objects.find(f"{work.commit}^{{commit}}")
    return list_own_commits(context.repository, task, work) if work and is_here else []


def _replay(context: Context, commits: Sequence[Commit], tree: Sha) -> list[Sha]:
    """Return the tree after each of a person's commits on a new base, or nothing if they cannot all land as they are.

    Only their sum was checked and reviewed. So none may hold what a later one took out for good reason: a secret, a
    file of the owner's, or a file that a forge would refuse.
    """
    repository, trees = context.repository, []
    if not commits or len(commits) > _MOST_COMMITS or not (base := commits[0].parent):
        return []
    copied = set(map(decode_output, context.provided))
    if has_leak_in_history(repository, context.project.ledger.secrets, commits[-1].sha, base, copied):
        return []
    with open_merger(repository, context.project.worktrees, context.base.commit) as merge:
        for commit in commits:
            merged = merge.apply(tree, commit.sha, commit.parent) if commit.parent else None
            if not merged or merged.conflicts:
                return []
            sizes = repository.objects.sizes(merged.tree, repository.changed(tree, merged.tree))
            if max(sizes.values(), default=0) > FORGE_LIMIT:
                return []
            trees.append(tree := merged.tree)
    return trees


def _credit_people(commits: Sequence[AuthoredCommit]) -> list[str]:
    """Return the trailers that keep the authors and sign-offs of commits which do not land by themselves."""
    trailers = (line for each in commits for line in messages.split_trailers(each.message)[1])
    kept = [line for line in trailers if line.lower().startswith(("signed-off-by:", "co-authored-by:"))]
    return [*(f"Co-authored-by: {each.author}" for each in commits), *kept]


def _list_builders(reader: Reader, changeset: Changeset, owner: str) -> list[str]:
    """Return a trailer for each agent and model that worked on the candidates, and for each person.

    The owner is the commit's author anyway, and so is named only for a task that they took over.
    """
    credits = []
    for task in changeset.tasks:
        is_taken = False
        started: dict[str, Actor] = {}
        models: dict[Actor, list[str | None]] = {}
        for event in reader.events(task.id):
            if isinstance(event, ev.OperationStarted) and event.operation.kind == "build" and event.operation.agent:
                started[event.operation.id] = event.operation.agent
            elif isinstance(event, ev.OperationEnded) and event.operation in started and event.usage:
                models.setdefault(started[event.operation], []).append(
                    event.usage.model or _find_set_model(reader, event.operation)
                )
            elif isinstance(event, ev.WorkDiscarded):
                models = {}
            elif isinstance(event, ev.CandidateSubmitted) and not event.candidate.has_commits:
                models.setdefault(event.candidate.author, [])
            elif isinstance(event, ev.TaskTaken):
                is_taken = True
            elif is_taken and isinstance(event, ev.WorkSaved) and event.continues:
                models.setdefault(event.work.author, [])
        for actor in (each for each in task.history.builders if each in models and (is_taken or each.name != owner)):
            named = list(filter(None, models[actor]))
            credits += [messages.write_credit("Built-by", actor.name, model) for model in named or [""]]
    return credits


def _list_reviewers(reader: Reader, changeset: Changeset, policy: Policy) -> list[str]:
    reviews = select_valid_reviews(changeset, reader.reviews(changeset), policy)
    approvals = (each for each in reviews if each.verdict == "approve" and each.reviewer.kind != "owner")
    models = ((each.reviewer.name, each.model or _find_set_model(reader, each.attempt)) for each in approvals)
    return [messages.write_credit("Reviewed-by", name, model) for name, model in models]


def _find_set_model(reader: Reader, attempt: OperationId | None) -> str | None:
    """Return the model that an attempt was set to use, for an agent that reports none."""
    launch = reader.operation(attempt).launch if attempt else None
    return launch.model if launch else None
