"""Feeds the real producer's output to the real consumer, and says which side broke the contract."""

import json

from harness.model.base.documents import strict_json
from harness.model.base.fields import Command
from harness.model.base.ids import TaskId
from harness.model.base.text import shell
from harness.model.config.plan import Contract
from harness.model.records.work import CheckResult, Outcome
from harness.project.workspace.workspace import Workspace
from harness.tasks.contracts.schemas import violations


class _Violated(Exception):
    def __init__(self, at_fault: tuple[TaskId, ...], detail: str, outcome: Outcome = "fail") -> None:
        self.at_fault, self.detail, self.outcome = at_fault, detail, outcome


def integrate(workspace: Workspace, contract: Contract) -> CheckResult:
    """The workspace holds both sides, merged and set up."""
    trial = _Trial(workspace, contract)
    try:
        trial.run()
    except _Violated as violated:
        return CheckResult(violated.outcome, violated.detail, bytes(trial.log), violated.at_fault)
    return CheckResult("pass", "both sides keep it", bytes(trial.log))


class _Trial:
    def __init__(self, workspace: Workspace, contract: Contract) -> None:
        self.workspace, self.contract, self.log = workspace, contract, bytearray()

    def run(self) -> None:
        """The schema is the referee: output that breaks it is the producer's fault, and refusing any other is
        the consumer's. A `check` involves both, so both are told."""
        contract = self.contract
        real = self._produce(contract.produce) if contract.produce else []
        if not contract.http:
            self._consume(real)
            return
        from harness.tasks.contracts.serving import BadReply, ask, serving

        try:
            with serving(self.workspace, contract.http, self.log) as client:
                real += filter(None, (ask(client, contract, each, self.log) for each in contract.http.requests))
                if contract.http.consume:
                    self._must_pass(contract.http.consume, contract.consumers, "against the real producer")
                self._consume(real)
        except BadReply as bad:
            raise _Violated((contract.producer,), str(bad)) from None

    def _consume(self, real: list[bytes]) -> None:
        contract = self.contract
        if contract.consume and not (real or contract.check or (contract.http and contract.http.consume)):
            raise _Violated((contract.producer,), "the producer gave nothing to try the consumer on")
        if contract.consume:
            for document in real:
                self._must_pass(contract.consume, contract.consumers, "given the producer's real output", document)
            for number, example in enumerate(contract.examples, start=1):
                document = json.dumps(example).encode() + b"\n"
                self._must_pass(contract.consume, contract.consumers, f"given example {number}", document)
        if contract.check:
            self._must_pass(contract.check, contract.parties, "with both sides merged")

    def _produce(self, command: Command) -> list[bytes]:
        producer = (self.contract.producer,)
        output = self._must_pass(command, producer, "asked to produce")
        try:
            documents = _documents(output)
        except ValueError as error:
            raise _Violated(producer, f"the producer's output is not JSON: {error}") from None
        for problem in filter(None, violations(self.contract, [value for _, value in documents])):
            raise _Violated(producer, f"the producer's output breaks the schema: {problem}")
        return [text for text, _ in documents]

    def _must_pass(self, command: Command, sides: tuple[TaskId, ...], when: str, stdin: bytes = b"") -> bytes:
        shown = shell(command)
        ran = self.workspace.run(command, self.workspace.context.policy.limits.contract_time, stdin=stdin, apart=True)
        self.log += f"$ {shown}\n".encode() + (b"stdin: " + stdin if stdin else b"") + ran.stdout + ran.stderr + b"\n"
        if not ran.exit.is_clean:
            raise _Violated(sides, f"{when}, `{shown}` {ran.exit}", "fail" if ran.exit.cause == "exit" else "error")
        return ran.stdout


def _documents(output: bytes) -> list[tuple[bytes, object]]:
    """One JSON document, or one on each line. The consumer is given the very bytes that were printed."""
    try:
        return [(output, strict_json(output))]
    except ValueError:
        lines = [line for line in output.splitlines(keepends=True) if line.strip()]
        if len(lines) < 2:
            raise
        return [(line, strict_json(line)) for line in lines]
