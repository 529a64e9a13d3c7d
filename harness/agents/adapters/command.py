"""Adapts any program: the prompt goes on stdin, the rest in `HARNESS_*` variables, and its report in a file."""

import json
import os

from harness.agents.adapters.protocol import Adapter, AgentResult, Call, Failure, Invocation, Transcript
from harness.agents.adapters.report import find_question, salvage_report
from harness.model.base.documents import decode_lossily
from harness.model.records.reports import BuildReport
from harness.model.records.work import Session

_SHELL_COULD_NOT_START_IT = (126, 127)


class AnyCommand(Adapter):
    parser = "command/1"

    def invoke(self, call: Call) -> Invocation:
        argv, config = [*call.program, *call.agent.args], call.materials / "mcp.json"
        if not call.server:
            return Invocation(argv, call.prompt)
        return Invocation(argv, call.prompt, {config: call.server.config}, env={"HARNESS_MCP": str(config)})

    def read(self, transcript: Transcript, resumed: Session | None) -> AgentResult:
        exit, report = transcript.exit, salvage_report(transcript.report)
        text = None if transcript.report is None else decode_lossily(transcript.report)
        usage = (report or BuildReport()).usage
        if report and (question := find_question(report)):
            return AgentResult(question, report.summary, usage=usage)
        if exit.is_clean or (exit.cause == "after-result" and report):
            proposal = json.dumps(report.proposal) if report and report.proposal else None
            return AgentResult(None, report.summary if report else None, text, usage, proposal=proposal)
        if exit.cause == "exit" and exit.code == os.EX_TEMPFAIL:
            return AgentResult(Failure("outage", transcript.complaint), usage=usage)
        if exit.cause == "exit" and exit.code in _SHELL_COULD_NOT_START_IT:
            return AgentResult(Failure("setup", transcript.complaint), usage=usage)
        return AgentResult(transcript.unexplained(began=exit.was_started), usage=usage)

    def activity(self, recent_output: bytes) -> str | None:
        return next(reversed(recent_output.decode(errors="replace").strip().splitlines()), None)
