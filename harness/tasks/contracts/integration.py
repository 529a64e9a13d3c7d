"""Feeds the real producer's output to the real consumer, and says which side broke the contract."""

import json
from dataclasses import replace

from harness.model.base.documents import parse_strict_json
from harness.model.base.fields import Command
from harness.model.base.ids import TaskId
from harness.model.base.text import shell
from harness.model.config.plan import Contract
from harness.model.records.work import CheckResult, Outcome
from harness.project.workspace.workspace import Workspace
from harness.tasks.contracts.schemas import find_violations


class _ContractViolation(Exception):
    def __init__(
        self, at_fault: tuple[TaskId, ...], detail: str, outcome: Outcome = "fail", *, is_over_memory: bool = False
    ) -> None:
        self.result = CheckResult(outcome, detail, b"", at_fault, is_over_memory=is_over_memory)


def check_contract(workspace: Workspace, contract: Contract) -> CheckResult:
    """Test the sides of a contract against each other, in a workspace that holds both, merged and set up."""
    trial = _ContractTest(workspace, contract)
    try:
        trial.run()
    except _ContractViolation as violated:
        return replace(violated.result, log=bytes(trial.log))
    return CheckResult("pass", "both sides keep it", bytes(trial.log))


class _ContractTest:
    """One test of a contract's producer against its consumers, with its log."""

    def __init__(self, workspace: Workspace, contract: Contract) -> None:
        self.workspace, self.contract, self.log = workspace, contract, bytearray()

    def run(self) -> None:
        """Run the producer and then the consumers, and raise at the first violation.

        The schema decides who is at fault: the producer for output that breaks it, and the consumer for refusing any
        other. A `check` involves both, so both are told.
        """
        contract = self.contract
        real = self._produce(contract.produce) if contract.produce else []
        if not contract.http:
            self._consume(real)
            return
        from harness.tasks.contracts.serving import BadReply, check_request, serve_producer

        try:
            with serve_producer(self.workspace, contract.http, self.log) as client:
                real += filter(
                    None, (check_request(client, contract, each, self.log) for each in contract.http.requests)
                )
                if contract.http.consume:
                    self._run_or_blame(contract.http.consume, contract.consumers, "against the real producer")
                self._consume(real)
        except BadReply as bad:
            raise _ContractViolation((contract.producer,), str(bad), is_over_memory=bad.is_over_memory) from None

    def _consume(self, real: list[bytes]) -> None:
        contract = self.contract
        if contract.consume and not (real or contract.check or (contract.http and contract.http.consume)):
            raise _ContractViolation((contract.producer,), "the producer gave nothing to try the consumer on")
        if contract.consume:
            for document in real:
                self._run_or_blame(contract.consume, contract.consumers, "given the producer's real output", document)
            for number, example in enumerate(contract.examples, start=1):
                document = json.dumps(example).encode() + b"\n"
                self._run_or_blame(contract.consume, contract.consumers, f"given example {number}", document)
        if contract.check:
            self._run_or_blame(contract.check, contract.parties, "with both sides merged")

    def _produce(self, command: Command) -> list[bytes]:
        producer = (self.contract.producer,)
        output = self._run_or_blame(command, producer, "asked to produce")
        try:
            documents = _split_documents(output)
        except ValueError as error:
            raise _ContractViolation(producer, f"the producer's output is not JSON: {error}") from None
        for problem in filter(None, find_violations(self.contract, [value for _, value in documents])):
            raise _ContractViolation(producer, f"the producer's output breaks the schema: {problem}")
        return [text for text, _ in documents]

    def _run_or_blame(self, command: Command, sides: tuple[TaskId, ...], when: str, stdin: bytes = b"") -> bytes:
        """Run a command and return its stdout. If it fails, raise a violation that blames `sides`."""
        shown = shell(command)
        ran = self.workspace.run(
            command, self.workspace.context.policy.limits.contract_time, stdin=stdin, separate_stderr=True
        )
        self.log += f"$ {shown}\n".encode() + (b"stdin: " + stdin if stdin else b"") + ran.stdout + ran.stderr + b"\n"
        if not ran.exit.is_clean:
            outcome: Outcome = "fail" if ran.exit.cause == "exit" else "error"
            detail = f"{when}, `{shown}` {ran.exit}"
            raise _ContractViolation(sides, detail, outcome, is_over_memory=ran.exit.cause == "memory")
        return ran.stdout


def _split_documents(output: bytes) -> list[tuple[bytes, object]]:
    """Parse output as one JSON document, or as one on each line.

    Each value comes with its text, so that the consumer is given the very bytes that were printed.
    """
    try:
        return [(output, parse_strict_json(output))]
    except ValueError:
        lines = [line for line in output.splitlines(keepends=True) if line.strip()]
        if len(lines) < 2:
            raise
        return [(line, parse_strict_json(line)) for line in lines]
