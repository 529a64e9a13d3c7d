"""Tells the owner, through their command or webhook, of each new inbox item and of the end of a run."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import TypeAdapter

from harness.core.events import NoticeEnded, NoticeIntended
from harness.core.ids import digest
from harness.core.model import Command
from harness.core.policy import Base
from harness.core.text import count, one_line
from harness.git.command import decoded
from harness.ledger.status import InboxItem, inbox
from harness.process import launch
from harness.process.job import Job, argv_of
from harness.project.project import Project
from harness.workspace.context import Context

_TIMEOUT = 15
_ROUNDS, _FIRST_WAIT = 8, 120
_PAUSES = (1, 4)


@dataclass(frozen=True)
class Notice:
    kind: Literal["needs-owner", "run-ended"]
    id: str
    repository: str
    text: str
    items: list[InboxItem]
    landed: list[str]


class Notifier:
    """A notice is recorded before it is sent, so a crash can lose one but never repeats one.

    One that is known to have failed is sent again later, and by the next run, if its item is still there.
    """

    def __init__(self, project: Project) -> None:
        self._project, self._hurry, self._last_summary = project, threading.Event(), ""
        self._tries: dict[str, list[float]] = defaultdict(list)
        self._looking = threading.Lock()
        self._sender = ThreadPoolExecutor(1)
        self._name = project.repository.top.name

    def of_new_items(self, base: Base) -> None:
        if not base.policy.notify.is_wanted:
            return
        with self._looking, self._project.ledger.read() as reader:
            items = {digest([item.id, item.reason, item.since]): item for item in inbox(reader.sql)}
            new = [id for id in items if self._is_due(id) and reader.notice(id) in (None, "failed")]
            for id in new:
                self._tries[id].append(time.monotonic())
        for id, item in ((id, items[id]) for id in new):
            text = f"{item.task or item.id} needs you: {one_line(item.reason, 600)}\n{item.next}"
            self._send(base, Notice("needs-owner", id, self._name, f"{self._name}: {text}", [item], []))

    def of_the_end(self, base: Base, landed: list[str], how: str) -> None:
        with self._project.ledger.read() as reader:
            items, left = inbox(reader.sql), reader.open_tasks()
        previewed = sum(task.previewed for task in left)
        figures = {"previewed": previewed, "unfinished": len(left) - previewed, "for you": len(items)}
        news = [f"{count(len(landed), 'task')} landed", *(f"{n} {what}" for what, n in figures.items() if n)]
        text = f"{self._name}: the run {how}: {', '.join(news)}."
        if landed or text != self._last_summary:
            self._send(base, Notice("run-ended", digest([text, time.time()]), self._name, text, items, landed))

    def finish(self, *, in_a_hurry: bool) -> None:
        if in_a_hurry:
            self._hurry.set()
        self._sender.shutdown()

    def _is_due(self, id: str) -> bool:
        tries = self._tries[id]
        return not tries or (
            len(tries) < _ROUNDS and time.monotonic() > tries[-1] + _FIRST_WAIT * 2 ** (len(tries) - 1)
        )

    def _with_retries(self, deliver: Callable[[], str | None]) -> str | None:
        for pause in _PAUSES:
            if not (error := deliver()) or self._hurry.wait(pause):
                return error
        return deliver()

    def _send(self, base: Base, notice: Notice) -> None:
        self._last_summary = notice.text
        self._sender.submit(self._deliver, base, notice)

    def _deliver(self, base: Base, notice: Notice) -> None:
        ledger, body = self._project.ledger, TypeAdapter(Notice).dump_json(notice)
        with ledger.write() as tx:
            tx.append(NoticeIntended(id=notice.id, text=notice.text))
        context, notify = Context(self._project, base, f"notice-{notice.id[:8]}"), base.policy.notify
        errors = (
            [self._with_retries(partial(_run, context, notify.command, notice.text, body))] if notify.command else []
        )
        errors += [self._with_retries(partial(_post, notify.webhook, body))] if notify.webhook else []
        with ledger.write() as tx:
            tx.append(NoticeEnded(id=notice.id, error=None if None in errors else "; ".join(map(str, errors))))


def _run(context: Context, command: Command, text: str, body: bytes) -> str | None:
    """It is the owner's own command, so it has their whole environment, but for the token that harness uses."""
    folder, repository = context.next_job(), context.repository
    env, place = (
        context.project.less_withheld(os.environ) | {"HARNESS_NOTICE": text},
        repository.top,
    )
    try:
        launch.start(Job(argv_of(command), str(place), env, _TIMEOUT, one_stream=True), folder, body)
        exit = launch.wait(folder, context.control.stop)
        said = decoded(launch.read_end(folder.stdout, 300))
    finally:
        context.clean_up()
    return None if exit.is_clean else one_line(f"the notify command {exit}: {said}").removesuffix(":")


def _post(webhook: str, body: bytes) -> str | None:
    """The URL is a secret, so no error repeats it."""
    import httpx

    if not (url := os.environ.get(webhook[1:]) if webhook.startswith("$") else webhook):
        return f"{webhook} is not set"
    try:
        reply = httpx.post(url, content=body, headers={"content-type": "application/json"}, timeout=_TIMEOUT)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"the webhook failed: {type(error).__name__}"
    return None if reply.is_success else f"the webhook answered {reply.status_code}"
