"""Tells the owner, through their command or webhook, of each new inbox item and of the end of a run."""

import logging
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

from harness.ledger.ledger import LeadershipLost
from harness.ledger.status import InboxItem, list_inbox_items
from harness.model.base.fields import Command
from harness.model.base.ids import TaskId, digest
from harness.model.base.text import count, one_line
from harness.model.config.policy import Base
from harness.model.records.descriptions import describe_event
from harness.model.records.events import NoticeEnded, NoticeIntended
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.git.command import decode_output
from harness.system.process import launch
from harness.system.process.job import Job, make_argv

_TIMEOUT = 15
_ROUNDS, _FIRST_WAIT = 8, 120
_PAUSES = (1, 4)
_UNSENT = (None, "failed")
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notice:
    kind: Literal["needs-owner", "run-ended"]
    id: str
    repository: str
    text: str
    items: list[InboxItem]
    landed: list[str]

    @property
    def body(self) -> bytes:
        return TypeAdapter(Notice).dump_json(self)


class Notifier:
    """Sends each notice at least once: it is recorded first, and the next run sends it again if no end was recorded.

    One that is known to have failed is sent again later, and by the next run, if its item is still there.
    """

    def __init__(self, project: Project) -> None:
        self._project, self._last_summary = project, ""
        self.is_hurried = self._has_given_up = self._has_resumed = False
        self._tries: dict[str, list[float]] = defaultdict(list)
        self._looking = threading.Lock()
        self._sender = ThreadPoolExecutor(1)
        self._name = project.repository.top.name

    def notify_new_items(self, base: Base) -> None:
        """Send a notice for each inbox item that has had none, or whose notice failed and is due again."""
        if not base.policy.notify.is_wanted:
            return
        with self._looking, self._project.ledger.read() as reader:
            items = {digest([item.id, item.reason, item.since]): item for item in list_inbox_items(reader.sql)}
            unfinished = [] if self._has_resumed else reader.unfinished_notices()
            self._has_resumed = True
            new = [id for id in items if self._is_due(id) and (id in unfinished or reader.notice(id) in _UNSENT)]
            for id in new:
                self._tries[id].append(time.monotonic())
        for cut_off in (each for each in unfinished if each not in items):
            self._resume(base, cut_off, list(items.values()))
        for id, item in ((id, items[id]) for id in new):
            text = f"{item.task or item.id} needs you: {one_line(item.reason, 600)}\n{item.next}"
            self._send(base, Notice("needs-owner", id, self._name, f"{self._name}: {text}", [item], []))

    def _resume(self, base: Base, id: str, items: list[InboxItem]) -> None:
        """Send the end of a run again. Any other notice that the inbox does not give is out of date."""
        *_, intent = (entry.event for entry in self._project.ledger.scan(NoticeIntended, holding=id))
        if isinstance(intent, NoticeIntended) and intent.landed is not None:
            self._send(base, Notice("run-ended", id, self._name, intent.text, items, list(intent.landed)))
        else:
            self._record(NoticeEnded(id=id, error="its run was cut off, and its item has gone since"))

    def notify_run_ended(self, base: Base, landed: list[str], how: str) -> None:
        """Send a summary of the run, unless nothing has landed and it would repeat the last notice."""
        with self._project.ledger.read() as reader:
            items, left = list_inbox_items(reader.sql), reader.open_tasks()
        previewed = sum(task.gate.previewed for task in left)
        figures = {"previewed": previewed, "unfinished": len(left) - previewed, "for you": len(items)}
        news = [f"{count(len(landed), 'task')} landed", *(f"{n} {what}" for what, n in figures.items() if n)]
        text = f"{self._name}: the run {how}: {', '.join(news)}."
        if landed or text != self._last_summary:
            self._send(base, Notice("run-ended", digest([text, time.time()]), self._name, text, items, landed))

    def finish(self) -> None:
        self._sender.shutdown()

    def _is_due(self, id: str) -> bool:
        tries = self._tries[id]
        return not tries or (
            len(tries) < _ROUNDS and time.monotonic() > tries[-1] + _FIRST_WAIT * 2 ** (len(tries) - 1)
        )

    def _send(self, base: Base, notice: Notice) -> None:
        self._last_summary = notice.text
        landed = tuple(map(TaskId, notice.landed)) if notice.kind == "run-ended" else None
        self._record(NoticeIntended(id=notice.id, text=notice.text, landed=landed))
        self._sender.submit(self._deliver, base, notice)

    def _record(self, event: NoticeIntended | NoticeEnded) -> None:
        """Record a notice's start or end, and only log a failure to do so.

        A ledger that cannot be written is the more reason to tell the owner, so that stops no notice.
        """
        try:
            with self._project.ledger.record() as tx:
                tx.append(event)
        except LeadershipLost:
            raise
        except Exception as error:
            _LOG.warning("%s; the ledger could not record that: %s", describe_event(event), error)

    def _deliver(self, base: Base, notice: Notice) -> None:
        if self._has_given_up:  # The run is stopping, and the next one sends what is left.
            return
        context, notify = Context(self._project, base, f"notice-{notice.id[:8]}"), base.policy.notify
        ways = {"the notify command": partial(_run_command, context, notify.command, notice)} if notify.command else {}
        ways |= {"the webhook": partial(_post_webhook, notify.webhook, notice)} if notify.webhook else {}
        errors = [error for name, way in ways.items() if (error := self._try_thrice(name, way))]
        self._has_given_up = self.is_hurried and len(errors) == len(ways)
        if len(errors) == len(ways):
            self._record(NoticeEnded(id=notice.id, error="; ".join(errors)))
        else:
            self._record(NoticeEnded(id=notice.id, error=None, partial="; ".join(errors) or None))

    def _try_thrice(self, name: str, deliver: Callable[[], str | None]) -> str | None:
        """Return the last error, of whatever kind, or None once it is delivered."""
        for pause in (*_PAUSES, 0):
            try:
                error = deliver()
            except Exception as raised:
                error = one_line(f"{name} failed: {type(raised).__name__}: {raised}", 500)
            until = time.monotonic() + pause
            while error and not self.is_hurried and time.monotonic() < until:
                time.sleep(0.05)
            if not error or self.is_hurried:
                break
        return error


def _run_command(context: Context, command: Command, notice: Notice) -> str | None:
    """Run the owner's notify command, and return its error or None.

    It is their own command, so it has their whole environment, except the token that harness uses.
    """
    folder, repository = context.next_job(), context.repository
    env, place = (
        context.project.drop_withheld(os.environ) | {"HARNESS_NOTICE": notice.text},
        repository.top,
    )
    try:
        context.clean_up()  # A run that crashed may have left the same notice's job.
        launch.start(Job(make_argv(command), str(place), env, _TIMEOUT, one_stream=True), folder, notice.body)
        exit = launch.wait(folder, context.control.stop, for_room=0)
        said = decode_output(launch.read_end(folder.stdout, 300))
    finally:
        context.clean_up()
    return None if exit.is_clean else one_line(f"the notify command {exit}: {said}").removesuffix(":")


def _post_webhook(webhook: str, notice: Notice) -> str | None:
    """Post a notice to the webhook, and return the error or None. The URL is a secret, so no error repeats it."""
    import httpx

    if not (url := os.environ.get(webhook[1:]) if webhook.startswith("$") else webhook):
        return f"{webhook} is not set"
    try:
        reply = httpx.post(url, content=notice.body, headers={"content-type": "application/json"}, timeout=_TIMEOUT)
    except Exception as error:
        return f"the webhook failed: {type(error).__name__}"
    return None if reply.is_success else f"the webhook answered {reply.status_code}"
