"""Any program: the prompt on stdin, the rest in `HARNESS_*` variables, and a JSON report in a file."""

import json
import os
from contextlib import suppress

from pydantic import ValidationError

from harness.agents.protocol import Adapter, Call, Failure, Invocation, Reading, Transcript
from harness.core.documents import strict_json
from harness.core.records import Session
from harness.core.reports import BuildReport, Reported, Usage

_SHELL_COULD_NOT_START_IT = (126, 127)


class AnyCommand(Adapter):
    parser = "command/1"

    def invoke(self, call: Call) -> Invocation:
        argv, config = [*call.program, *call.agent.args], call.materials / "mcp.json"
        if not call.server:
            return Invocation(argv, call.prompt)
        return Invocation(argv, call.prompt, {config: call.server.config}, env={"HARNESS_MCP": str(config)})

    def read(self, transcript: Transcript, resumed: Session | None) -> Reading:
        exit, report, text = transcript.exit, None, None
        if transcript.report is not None:
            text = transcript.report.decode("utf-8-sig", errors="replace")
            with suppress(ValueError):  # A builder's report is optional, and a reviewer's is validated later.
                report = _salvaged(strict_json(text))
        usage = (report or BuildReport()).usage
        if report and (asked := (report.question or report.blocker or "").strip()):
            return Reading(Failure("question", asked), report.summary, usage=usage)
        if exit.is_clean or (exit.cause == "after-result" and report):
            proposal = json.dumps(report.proposal) if report and report.proposal else None
            return Reading(None, report.summary if report else None, text, usage, proposal=proposal)
        if exit.cause == "exit" and exit.code == os.EX_TEMPFAIL:
            return Reading(Failure("outage", transcript.complaint), usage=usage)
        if exit.cause == "exit" and exit.code in _SHELL_COULD_NOT_START_IT:
            return Reading(Failure("setup", transcript.complaint), usage=usage)
        return Reading(transcript.unexplained(began=exit.cause != "unstartable"), usage=usage)

    def activity(self, recent_output: bytes) -> str | None:
        return next(reversed(recent_output.decode(errors="replace").strip().splitlines()), None)


def _salvaged(written: object) -> BuildReport | None:
    """One bad field must not take a question, or a cost, down with it."""
    if not isinstance(written, dict):
        return None
    usage = written.get("usage")
    sound = _valid_fields(Usage, usage) if isinstance(usage, dict) else {}
    return BuildReport.model_validate(_valid_fields(BuildReport, written | {"usage": sound}))


def _valid_fields(model: type[Reported], written: dict[str, object]) -> dict[str, object]:
    try:
        model.model_validate(written)
    except ValidationError as error:
        bad = {each["loc"][0] for each in error.errors()}
        return {key: value for key, value in written.items() if key not in bad}
    return written
