"""Writes what a pull request shows: its description, one comment that is edited in place, and a commit status."""

from pathlib import Path
from typing import Literal

from jinja2 import Template, TemplateError

from harness.lane.pulls.visit import Visit
from harness.lane.receipts.issuing import read_statement
from harness.lane.receipts.markdown import LARGEST, as_markdown, load_templates
from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.ids import Digest, Sha, digest
from harness.model.base.markup import code, disarm_keywords
from harness.model.base.text import one_line
from harness.model.config.policy import Base
from harness.model.records.pull import SeenPull
from harness.model.tasks.commit_messages import join_titles
from harness.model.tasks.states import State
from harness.system.forge.client import Rejected
from harness.system.git.repository import Repository

MARK = "<!-- harness receipt -->"


def load_template(repository: Repository, base: Base) -> Template:
    """Return the policy's template for descriptions, or the default one."""
    if not (path := base.policy.forge.template):
        return load_templates().from_string(
            Path(__file__).with_name("description.md.jinja").read_text(encoding="utf-8")
        )
    if (data := repository.objects.file(base.trusted, path)) is None:
        message = f'{base.policy.at("forge", "template")}: forge.template: "{path}" is not on {base.target}.'
        raise BadInput("policy.template", message, did_you_mean(path, repository.paths(base.trusted), "commit it"))
    try:
        return load_templates().from_string(documents.decode(data, path, "policy"))
    except TemplateError as error:
        raise BadInput("policy.template", f"{path}: {error}.", f"correct {path}") from None


def render_description(visit: Visit) -> tuple[str, str]:
    """Return a pull request's title, which is the template's first line, and its body."""
    changeset, pull = visit.changeset(), visit.pull
    values = {
        "title": join_titles(changeset, 200),
        "tasks": [task.spec for task in changeset.oldest_first],
        "paths": visit.context.repository.changed(pull.head.base, pull.head.commit),
        "agents": changeset.agents,
        "people": changeset.people,
        "dispatcher": read_statement(visit.project, pull.head.receipt).predicate.dispatcher,
        "target": pull.target,
        "merges": visit.rules.merge != "never",
    }
    try:
        page = load_template(visit.context.repository, visit.context.base).render(values)
    except (TemplateError, BadInput, TypeError, ArithmeticError) as error:
        raise Rejected(f"its template cannot be used: {error}.") from None
    title, _, body = page.strip().partition("\n")
    if len(body.encode()) > LARGEST:
        body = body.encode()[:LARGEST].decode(errors="ignore").rpartition("\n")[0] + "\n\nThe rest is left out."
    return disarm_keywords(one_line(title, 230)), body.strip()


def publish(visit: Visit, seen: SeenPull, banner: str | None = None) -> None:
    """Bring a pull request's description, comment and status up to date, sending only what has changed.

    A description that a person has edited is kept, until the task itself changes.
    """
    pull, is_current = visit.pull, visit.is_on_offer()
    if not (head := pull.find_head(pull.pushed)):
        return
    if is_current and pull.shown.get("description") != (assignment := _digest_assignments(visit)):
        if "description" in pull.shown:  # Otherwise it has only just been opened.
            title, body = render_description(visit)
            visit.forge.edit_pull(seen.number, title=title, body=body)
        _note_shown(visit, "description", assignment)
    stale = None if is_current and head == pull.head and head.base == visit.context.base.commit else _why_stale(visit)
    _update_comment(visit, seen, banner or (stale and f"**Stale.** {stale}"), head.receipt, head.commit)
    state: Literal["success", "pending"] = "pending" if stale or banner else "success"
    summary = stale.partition(". ")[0].replace("`", "") if stale else f"Passed on {pull.target} at {head.base[:10]}"
    if pull.shown.get("status") != (status := digest([head.commit, state, summary])):
        visit.forge.set_status(head.commit, state, summary, f"{seen.url}#issuecomment-{visit.pull.comment}")
        _note_shown(visit, "status", status)


def publish_merged(visit: Visit, seen: SeenPull) -> None:
    """Update a merged pull request's comment with the receipt of what landed, or say that there is none."""
    pull = visit.pull
    assert pull.landed
    if pull.landed_receipt:
        _update_comment(visit, seen, None, pull.landed_receipt, pull.landed)
    else:
        head = pull.find_head(pull.pushed) or pull.head
        banner = f"**Stale.** What was merged, `{pull.landed[:10]}`, is not what this receipt covers, and has none."
        _update_comment(visit, seen, banner, head.receipt, head.commit)


def _why_stale(visit: Visit) -> str:
    pull, changeset = visit.pull, visit.changeset()
    head = pull.find_head(pull.pushed) or pull.head
    if pull.tip != pull.pushed:
        return "Someone has pushed to this branch. Their work is being checked and reviewed, and is kept."
    if any(task.state is State.PARKED for task in changeset.tasks):
        return "This work has stopped, and waits for the person who dispatched it."
    if head.subject != changeset.subject or not changeset.is_built:
        return "This was sent back for repair. A new commit and receipt will follow."
    moved = f"{code(pull.target)} has moved since this was tested."
    if visit.poll.protection().has_queue:
        return f"{moved} It is tested again if it conflicts, and once the merge queue has merged it."
    return f"{moved} It is tested again when it is approved and next to merge, or if it conflicts."


def _update_comment(visit: Visit, seen: SeenPull, banner: str | None, receipt: Digest, commit: Sha) -> None:
    if visit.pull.shown.get("comment") == (wanted := digest([banner, receipt, commit])):
        return
    page = as_markdown(read_statement(visit.project, receipt), commit)
    body = "\n\n".join(filter(None, [banner and f"> \u26a0\ufe0f {banner}", page, MARK]))
    id = visit.pull.comment or visit.forge.find_comment(seen.number, seen.author, MARK)
    try:
        if id:
            visit.forge.edit_comment(id, body)
    except Rejected as rejected:
        if rejected.status != 404:
            raise
        id = None
        visit.note("has lost its comment", comment=None)
    _note_shown(visit, "comment", wanted, comment=id or visit.forge.add_comment(seen.number, body))


def _digest_assignments(visit: Visit) -> Digest:
    return digest([task.spec.digest for task in visit.changeset().tasks])


def _note_shown(visit: Visit, part: str, value: Digest, **fields: int) -> None:
    visit.note(f"has its {part} set", is_news=False, shown=visit.pull.shown | {part: value}, **fields)
