"""Writes the commit messages of a landing.

A message is the task's own `message`, or else its builder's, or else its title. It never quotes a brief. Harness's
trailers come last, where git reads them, and no other text can add to those.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence

from harness.model.base.ids import RECEIPT_TRAILER, TASK_TRAILER, Digest
from harness.model.base.markup import disarm_commands, disarm_keywords
from harness.model.base.text import count, one_line, sanitize, truncate
from harness.model.config.plan import TaskSpec
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task

_WIDTH = 72
_LONGEST_SUBJECT, _LONGEST_BODY = 200, 8000
_SHORTEST_RUN, _SHORTEST_SENTENCE = 6, 3
"""Words that count as a quotation: any six in a row, or a whole sentence of three or more."""
_SENTENCE = re.compile(r"(?s)\S.*?(?:[.!?](?: +|\n(?!\n)|(?=\n)|$)|(?=\n\s*\n|\n *[-*] |$))")
_OUR_TRAILER = re.compile(r"(?im)^[ \t]*Harness-[\w-]+[ \t]*:.*\n?")
_CREDIT = re.compile(
    r"(?im)^[ \t]*(?:[\w-]+-by|Change-Id)[ \t]*:.*\n?|^\W*Generated (?:with|by) \[?(?:Claude|Codex).*\n?"
)
_MEANS_THE_END = re.compile(r"(?m)^(?=---|#|diff -|Index: )")
"""Git takes such a line for a comment, or for the start of a patch, and then reads trailers from before it."""
_TRAILER = re.compile(r"[A-Za-z][\w-]*: \S|[ \t]+\S|\(cherry picked from ")


def clean_builders_message(text: str, spec: TaskSpec) -> str | None:
    """Return an agent's commit message as it may be published, or None if nothing is left of it.

    Lines that credit someone go, since only harness can vouch for those. So does whatever quotes the brief.
    """
    text = _drop_trailers(_drop_quotations("\n".join(sanitize(text).splitlines()), spec))
    subject, _, body = disarm_commands(text).strip().partition("\n")
    subject = one_line(re.sub(r"^(?:(?:fixup|squash|amend)! *|[#\s-]+)+", "", subject), _LONGEST_SUBJECT)
    body = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)[ \t]+$", "", truncate(body, _LONGEST_BODY))).strip("\n")
    body = re.sub(r"(?m)^\S.{80,}$", lambda line: _wrap(line[0]), body)
    body = _MEANS_THE_END.sub(" ", _drop_trailers(body))  # Again, since wrapping has begun new lines.
    return f"{subject}\n\n{body}".strip() if subject else None


def _drop_trailers(text: str) -> str:
    return _CREDIT.sub("", _OUR_TRAILER.sub("", text))


def _drop_quotations(text: str, spec: TaskSpec) -> str:
    """Take out each sentence that shares a run of words with the brief. If that is the subject, nothing is left."""
    private, public = set[str](), f" {' '.join(_list_words(spec.title))} "
    for words in map(_list_words, _SENTENCE.findall(spec.brief)):
        length = min(len(words), _SHORTEST_RUN) if len(words) >= _SHORTEST_SENTENCE else len(words) + 1
        private.update(f" {' '.join(words[start : start + length])} " for start in range(len(words) - length + 1))

    def is_quoted(passage: str) -> bool:
        words = _list_words(passage)
        lengths = range(_SHORTEST_SENTENCE, _SHORTEST_RUN + 1)
        runs = (f" {' '.join(words[start : start + n])} " for n in lengths for start in range(len(words) - n + 1))
        return any(run in private and run not in public for run in runs)

    subject, _, body = text.strip().partition("\n")
    body = _SENTENCE.sub(lambda found: "" if is_quoted(found[0]) else found[0], body[: 2 * _LONGEST_BODY])
    return "" if is_quoted(subject) else f"{subject}\n{body}"


def _list_words(text: str) -> list[str]:
    return re.findall(r"\w+(?:['./-]\w+)*", text.casefold())


def clean_persons_message(text: str) -> str:
    """Return a person's message as they wrote it, less any trailer of harness's own."""
    return _MEANS_THE_END.sub(" ", _OUR_TRAILER.sub("", text.replace("\0", ""))).strip()


def get_message(task: Task) -> str | None:
    """Return the message that was written for a task's commit, or None if its title is to serve."""
    if task.spec.message:
        return clean_persons_message(task.spec.message)
    return task.build.candidate.message if task.build.candidate else None


def explain_bad_subject(message: str, pattern: str | None) -> str | None:
    """Return why the policy's pattern refuses a message's subject, or None if it does not."""
    subject = one_line(message.strip().partition("\n")[0], _LONGEST_SUBJECT)
    if not pattern or re.search(pattern, subject):
        return None
    return f'the subject "{subject}" does not match the policy\'s `subject`, which is {pattern}'


def write_changeset_message(changeset: Changeset, about: str | None = None) -> str:
    """Return the message of a changeset's commit, without harness's trailers.

    It names no agent, because reviewers see it. `about` is for a pull request's commit, which they do not see.
    """
    tasks = changeset.oldest_first
    protect = disarm_keywords if about or any(task.spec.issue for task in tasks) else str
    if any(map(get_message, tasks)):
        tasks.sort(key=lambda task: not get_message(task))
        parts = [get_message(task) or protect(_wrap(task.spec.title)) for task in tasks]
    else:
        subject = one_line(title := join_titles(changeset, 10_000), _WIDTH)
        whole = [] if subject == title else [_wrap(title)]
        titles = [_wrap(f"{task.id}: {task.spec.title}") for task in tasks] if len(tasks) > 1 else whole
        parts = [protect(subject), *(_MEANS_THE_END.sub(" ", protect(each)) for each in titles)]
    return add_paragraphs("\n\n".join(parts), list_closing_paragraphs(changeset, about))


def list_closing_paragraphs(changeset: Changeset, about: str | None) -> list[str]:
    """Return what harness adds to any message: the contracts, a pull request's note, and the issues that it closes."""
    contracts = [
        _wrap(f"Contract {c.id} {c.version}: {c.producer} produces for {', '.join(c.consumers)}.")
        for c in changeset.contracts
    ]
    issues = sorted(task.spec.issue for task in changeset.tasks if task.spec.issue)
    return [*contracts, *([disarm_keywords(_wrap(about))] if about else []), *(f"Closes #{each}." for each in issues)]


def join_titles(changeset: Changeset, limit: int) -> str:
    return one_line("; ".join(t.spec.title for t in changeset.oldest_first), limit)


def write_train_message(changesets: Sequence[Changeset], receipt: Digest) -> str:
    tasks = [task for changeset in changesets for task in changeset.tasks]
    subject = one_line(f"Land {count(len(tasks), 'task')}: {', '.join(task.id for task in tasks)}", _WIDTH)
    body = "\n".join(_wrap(f"{task.id}: {task.spec.title}", "- ") for task in tasks)
    if len(tasks) == 1:  # It merges one person's commits.
        return add_trailers(
            one_line(f"Merge {tasks[0].id}: {disarm_keywords(tasks[0].spec.title)}", _WIDTH), [], receipt
        )
    body = disarm_keywords(body) if any(task.spec.issue for task in tasks) else body
    return add_trailers(f"{subject}\n\n{body}", [], receipt)


def list_task_trailers(changeset: Changeset) -> list[str]:
    return [f"{TASK_TRAILER}: {task.id}" for task in changeset.oldest_first]


def write_credit(key: str, name: str, model: str | None = None) -> str:
    """Return a trailer that credits an agent or a person. An agent reports its own model, so that is kept plain."""
    plain = re.sub(r"[^\w.:/+-]+", "-", model or "")[:80].strip("-")
    return f"{key}: {disarm_keywords(one_line(name, 80))}" + (f" ({plain})" if plain else "")


def split_trailers(message: str) -> tuple[str, list[str]]:
    """Split a message into its text and the lines of its last paragraph, if those are trailers."""
    text, _, last = message.strip().rpartition("\n\n")
    lines = last.splitlines()
    is_trailers = text and not last[0].isspace() and all(map(_TRAILER.match, lines))
    return (text.rstrip(), lines) if is_trailers else (message.strip(), [])


def add_paragraphs(message: str, paragraphs: Sequence[str]) -> str:
    """Add paragraphs to a message, above any trailers that it has."""
    text, trailers = split_trailers(message)
    return "\n\n".join(filter(None, [text, *paragraphs, "\n".join(trailers)]))


def add_trailers(
    message: str, trailers: Iterable[str], receipt: Digest | None = None, *, is_persons: bool = False
) -> str:
    """End a message with harness's trailers.

    They join those of a person's message. Any other text stays in a paragraph above them, where git reads no trailer.
    """
    text, own = split_trailers(message) if is_persons else (message.strip(), [])
    lines = dict.fromkeys([*own, *trailers, *([f"{RECEIPT_TRAILER}: {receipt}"] if receipt else [])])
    return "\n\n".join([text, "\n".join(lines)]) + "\n"


def _wrap(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        one_line(text, _LONGEST_BODY),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * (len(bullet) or 2 * text.startswith(("- ", "* "))),
        break_long_words=False,
        break_on_hyphens=False,
    )
