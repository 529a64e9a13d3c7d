"""Listens to the probes from outside every arm: times agents and checks, caps spending, and injects outages."""

import json
import select
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.agents.adapters.protocol import Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.attempts.results import parse_answer
from harness.model.gate.verdicts import derive_verdict
from harness.model.records.reports import ReviewReport, Usage
from harness.model.records.spend import Caps, Spend
from harness.model.records.work import Session
from harness.system.process.files import write_atomically
from harness.system.process.job import Exit
from harness.tools.trials.measures import InjectedFault, Span
from harness.tools.trials.suite import Suite
from harness.tools.trials.testbed import Testbed

Tool = Callable[[list[str], str, Callable[[], bool]], tuple[int, str]]
"""From its words, its caller's folder, and whether that caller has gone, to an exit code and text."""
_OUTAGE_TEXT = "503 the provider is unavailable"
_OUTAGES: dict[str, tuple[int, list[object]]] = {
    "command": (75, []),
    "codex": (1, [{"type": "turn.failed", "error": {"message": f"unexpected status {_OUTAGE_TEXT}"}}]),
    "claude": (
        1,
        [{"type": "assistant", "error": "server_error"}, {"type": "result", "is_error": True, "result": _OUTAGE_TEXT}],
    ),
}


class BudgetExhausted(Exception):
    """An agent was refused for the trial's cap, so its run says nothing about its arm."""


class TrialBudget:
    """A trial's cap on spending. What was spent is on disk at once, so an abandoned run still counts."""

    def __init__(self, file: Path, caps: Caps) -> None:
        self._file, self._caps, self._lock = file, caps, threading.Lock()
        self.spent = Spend.model_validate(json.loads(file.read_bytes())) if file.exists() else Spend()

    @property
    def is_exhausted(self) -> bool:
        return self._caps.reached_by(self.spent) is not None

    def charge(self, usage: Usage) -> None:
        with self._lock:
            more = Spend(usd=usage.cost_usd or 0, tokens=usage.tokens, unpriced_attempts=usage.cost_usd is None)
            self.spent = self.spent.plus(more)
            write_atomically(self._file, self.spent.model_dump_json().encode())


class Observer:
    def __init__(self, testbed: Testbed, suite: Suite, budget: TrialBudget) -> None:
        self._testbed, self._suite, self._budget = testbed, suite, budget
        self._began, self._lock = time.monotonic(), threading.Lock()
        self._started, self._is_over_budget = 0, False
        self._sessions: dict[str, Session] = {}
        self._open: set[socketserver.StreamRequestHandler] = set()
        self.spans: list[Span] = []
        self.faults: list[InjectedFault] = []
        self.kills: list[float] = []
        """When the coordinator is yet to be killed."""

    def now(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def stop_if_over_budget(self) -> None:
        """Raise BudgetExhausted if an agent has been refused because the trial's cap was reached."""
        if self._is_over_budget:
            raise BudgetExhausted

    @contextmanager
    def listening(self, tool: Tool) -> Iterator[None]:
        """Serve the probes for the length of the block. When it ends, so does whatever a probe is still running."""
        observer = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                observer._open.add(self)
                with suppress(OSError):
                    observer._serve(self, tool)
                observer._open.discard(self)

        class Server(socketserver.ThreadingUnixStreamServer):
            request_queue_size = 256

        with Server(str(self._testbed.socket), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
            self._began = time.monotonic()
            try:
                yield
            finally:
                server.shutdown()
                for handler in list(self._open):
                    with suppress(OSError):
                        handler.connection.shutdown(socket.SHUT_RDWR)

    def _serve(self, handler: socketserver.StreamRequestHandler, tool: Tool) -> None:
        def reply(**message: object) -> None:
            handler.wfile.write(json.dumps(message).encode() + b"\n")

        if not (request := json.loads(handler.rfile.readline() or "{}")):
            return
        if "call" in request:
            code, text = tool(
                request["call"], request["cwd"], lambda: bool(select.select([handler.connection], [], [], 0)[0])
            )
            reply(code=code, text=text)
            return
        span = self._begin_span(request)
        if span.agent and self._budget.is_exhausted:
            self._is_over_budget = True
        if span.agent and (self._is_over_budget or self._inject_faults(span)):
            code, lines = _OUTAGES[self._testbed.policy.agents[span.agent].kind]
            self.spans.append(span.but(outcome="outage"))
            reply(code=code, stdout="\n".join(map(json.dumps, lines)), stderr=_OUTAGE_TEXT)
            return
        end = None
        try:
            reply()
            end = json.loads(handler.rfile.readline() or "null")
        finally:
            self._end_span(span, end)

    def _begin_span(self, request: Any) -> Span:
        prompt, ids = request["prompt"], tuple(request.get("task", "").split())
        specs = [spec for spec in self._testbed.plan.task if spec.id in ids]
        texts = (text for spec in specs for text in (spec.title, spec.brief, *spec.criteria))
        flat = " ".join(prompt.split())
        return Span(
            role=request["role"],
            start=(now := self.now()),
            end=now,
            tasks=ids,
            agent=request.get("agent"),
            is_repair=request["role"] == "build" and "\n## What must be fixed\n" in prompt,
            has_brief=all(" ".join(text.split()) in flat for text in texts),
            has_lesson="\n**Lesson** " in prompt,
            facts=tuple(place for place, fact in enumerate(self._suite.fact) if " ".join(fact.text.split()) in flat),
        )

    def _inject_faults(self, span: Span) -> bool:
        """Count a worker's start, trigger the faults that are due, and return whether it meets an outage.

        A start in an outage is not counted, or an arm that retries more would meet the next fault sooner. A lead is not
        a worker. It is spared, which favours that arm.
        """
        if span.role == "lead":
            return False
        with self._lock:
            if self._is_in_outage(span):
                return True
            self._started += 1
            for fault in (each for each in self._suite.fault if each.after == self._started):
                if fault.kind == "kill":
                    self.kills.append(span.start + fault.delay)
                else:
                    self.faults.append(InjectedFault(kind="outage", start=span.start, end=span.start + fault.lasts))
            return self._is_in_outage(span)

    def _is_in_outage(self, span: Span) -> bool:
        return any(each.kind == "outage" and each.start <= span.start < each.end for each in self.faults)

    def _end_span(self, span: Span, end: Any) -> None:
        outcome = "cut-off" if not end or end["cut_off"] else "failed" if end["code"] else "done"
        span = span.but(end=self.now(), outcome=outcome)
        if span.agent:
            usage, rejected = self._read_result(span.agent, end) if end else (Usage(), False)
            span = span.but(tokens=usage.tokens, cost_usd=usage.cost_usd, model=usage.model, rejected=rejected)
            self._budget.charge(usage)
        self.spans.append(span)

    def _read_result(self, name: str, end: Any) -> tuple[Usage, bool]:
        """Return what an agent spent, and whether it gave a review that rejects.

        A vendor counts a resumed session from its start, so the earlier part is taken off.
        """
        agent, report = self._testbed.policy.agents[name], end["report"]
        transcript = Transcript(Exit("exit", end["code"]), end["stdout"].encode(), b"", report and report.encode())
        try:
            result = ADAPTERS[agent.kind].read(transcript, None)
            usage = ADAPTERS[agent.kind].read(transcript, self._sessions.get(result.session or "")).usage
        except (ValueError, TypeError, AttributeError):
            return Usage(), False
        if result.session:
            total = {"cost_usd": result.usage.cost_usd or 0, "tokens": result.usage}
            self._sessions[result.session] = Session(agent=name, id=result.session).but(**total)
        if agent.price and usage.cost_usd is None:
            usage = usage.but(cost_usd=agent.price.of(usage))
        review = parse_answer(result, ReviewReport)
        return usage, isinstance(review, ReviewReport) and derive_verdict(review) == "reject"
