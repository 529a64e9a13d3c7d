"""Runs one agent under the detached runner and collects its output, in the same way for every role."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness.agents.adapters.protocol import AgentResult, Failure, Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.adapters.report import LONGEST_REPORT
from harness.agents.adapters.transcripts.storing import redact_split_secrets
from harness.agents.attempts import homes, servers
from harness.agents.attempts.calls import contain_call, make_call
from harness.agents.attempts.meter import Meter
from harness.agents.attempts.package import Package, compile_package
from harness.agents.attempts.relay import relay_attempt
from harness.agents.attempts.results import interpret
from harness.memory.lessons import record_lessons_offered
from harness.model.base.documents import decode_lossily
from harness.model.base.ids import SOCKET_VARIABLE
from harness.model.base.text import one_line
from harness.model.config.kinds import CAPABILITIES
from harness.model.records import events as ev
from harness.model.records.brief import Brief
from harness.model.records.work import Actor, Launch, Operation, Output, Session
from harness.project.ledgers import save_address
from harness.project.workspace import containment, remedies
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import Workspace
from harness.system.process import launch
from harness.system.process.files import write_atomically
from harness.system.process.job import Job, JobFolder, SocketHandler
from harness.tasks.delivery import mark_read


def write_materials(context: Context, brief: Brief, folder: Path, *, has_tools: bool = True) -> Package:
    """Compile the package, and put it where the agent can read it."""
    package = compile_package(context.project, context.base, brief, folder, has_tools=has_tools)
    package.require_fit()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "brief.json").write_bytes(package.data)
    (folder / "prompt.md").write_text(package.prompt, encoding="utf-8")
    if brief.change:
        (folder / "change.diff").write_bytes(context.project.ledger.artifacts.get(brief.change.full_diff))
    for log in brief.logs:
        (folder / f"{log[:12]}.log").write_bytes(context.project.ledger.artifacts.get(log))
    for picture in brief.pictures:
        write_atomically(folder / picture.file, context.project.ledger.artifacts.get(picture.digest))
    for each in (each for task in brief.tasks for each in task.attachments):
        write_atomically(folder / each.file, context.project.ledger.artifacts.get(each.digest))
    return package


def prepare_launch(
    workspace: Workspace, operation: Operation, brief: Brief, resumes: Session | None = None
) -> tuple[Operation, Job, bytes]:
    """Prepare an agent's job, and record what it is about to be given.

    Return the operation with its launch, the job, and the job's stdin. Nothing is started yet.
    """
    context, name = workspace.context, agent_of(operation).name
    if context.control.stop.is_set():
        raise launch.Stopped
    ledger, report = context.project.ledger, _job_folder(context).report
    report.parent.mkdir(parents=True, exist_ok=True)
    home = homes.find_home(context.project, operation)
    call, env = make_call(workspace, name, brief.answer_form, operation.grant, home, [report.parent])
    agent, materials, grant = call.agent, call.materials, call.grant
    package = write_materials(context, brief, materials, has_tools=agent.capabilities.has_tools)
    needs_sandbox = agent.capabilities.needs_sandbox
    is_in_our_sandbox = needs_sandbox and workspace.containment.sandbox
    answerer = servers.make_answerer(context, operation, agent, materials) if is_in_our_sandbox else None
    server = servers.make_mcp_server(context, operation, env, answerer) if agent.mcp else None
    attached = [each.file for task in brief.tasks for each in task.attachments if each.is_image]
    pictures = tuple(materials / file for file in (*attached, *(each.file for each in brief.pictures)))
    call = replace(call, prompt=package.prompt, resumes=resumes, server=server, pictures=pictures)
    invocation = ADAPTERS[agent.kind].invoke(call)
    if invocation.sandbox and brief.role == "build":
        workspace.worktree.exclude(ADAPTERS[agent.kind].placeholders)
    job = Job(
        invocation.argv,
        str(workspace.worktree.path),
        env | invocation.env | _make_variables(context, operation, brief, answerer),
        total=grant.allowance.given["seconds"],
        start=agent.start_time,
        silence=agent.silence,
        after_result=agent.after_result,
        result_types=invocation.result_types,
        interruptible=invocation.interruptible,
        names_jobs=brief.role == "build",
        is_watched=True,
        messages=invocation.messages,
        socket_handler=answerer,
    )
    contained = workspace.containment
    if not needs_sandbox:
        network = grant.network or not agent.capabilities.has_tools or not invocation.sandbox
        contained = containment.choose_caps_only(context.policy).but(sandbox=invocation.sandbox, network=network)
    job = contain_call(workspace, call, invocation, job, contained)
    given = Launch(
        package=ledger.artifacts.put(package.data),
        prompt=ledger.artifacts.put(package.prompt.encode()),
        worktree=job.cwd,
        base=brief.base,
        commit=workspace.worktree.head,
        conflicts=brief.conflicts,
        resumes=resumes,
        model=agent.model or str(call.inheritance.settings.get("model") or "") or None,
        containment=contained,
    )
    if context.project.is_shared:
        save_address(context.repository)
    with ledger.record() as tx:
        if tx.operation(operation.id).ended_at:  # It was given up while this machine was out of touch.
            raise launch.Stopped
        tx.append(ev.AttemptLaunched(tasks=operation.tasks, operation=operation.id, launch=given))
        if brief.role == "build":
            record_lessons_offered(tx, package.brief)
            mark_read(tx, (*package.brief.memory.answers, *package.brief.memory.messages))
    return operation.but(launch=given), job, invocation.stdin.encode()


def _make_variables(
    context: Context, operation: Operation, brief: Brief, answerer: SocketHandler | None
) -> dict[str, str]:
    """Return the `HARNESS_*` variables that tell an agent about its attempt."""
    tasks, caps = [task.id for task in brief.tasks], operation.grant.allowance.given
    return {
        "HARNESS_TASK": next(iter(tasks), ""),
        "HARNESS_TASKS": " ".join(tasks),
        "HARNESS_ATTEMPT": operation.id,
        "HARNESS_ROLE": brief.role,
        "HARNESS_ROUND": str(brief.round),
        "HARNESS_BRIEF": str(context.materials / "brief.json"),
        "HARNESS_REPORT": str(_job_folder(context).report),
        **({SOCKET_VARIABLE: answerer.socket} if answerer else {}),
    } | {f"HARNESS_MAX_{unit.upper()}": _format_cap(unit, cap) for unit, cap in caps.items()}


def launch_agent(workspace: Workspace, operation: Operation, brief: Brief) -> Operation:
    """Record an attempt's launch and start its agent. Return the operation with that launch."""
    operation, job, stdin = prepare_launch(workspace, operation, brief)
    start_job(workspace, job, stdin)
    return operation


def start_job(workspace: Workspace, job: Job, stdin: bytes) -> None:
    launch.start(job, _job_folder(workspace.context), stdin, workspace.locks)


def collect(
    context: Context, operation: Operation, meanwhile: Callable[[], None] = lambda: None
) -> tuple[Transcript, AgentResult]:
    """Wait for the agent, whichever process started it, then store its output and interpret it.

    `meanwhile` is called many times a second until the agent ends.
    """
    folder, ledger = _job_folder(context), context.project.ledger
    adapter = ADAPTERS[agent_of(operation).kind]
    verbs = {"build": "building", "review": "reviewing", "negotiate": "negotiating", "design": "designing"}
    idle = verbs.get(operation.kind, "planning")
    context.control.activity = lambda: adapter.activity(launch.read_end(folder.stdout, 2**16)) or idle
    meter = Meter(operation, context.policy, folder)

    def is_over() -> bool:
        meanwhile()
        return meter.is_over()

    ended_at = None if launch.is_running(folder) else max(folder.read_last_activity(), operation.started_at)
    with relay_attempt(context.project, operation):
        exit = launch.wait(folder, context.control.stop, is_over)
    if CAPABILITIES[agent_of(operation).kind].has_own_home:
        homes.clear(context.project, homes.find_home(context.project, operation), keep=operation.kind == "build")
    if operation.kind == "build":
        jobs = (*exit.left_running, *adapter.find_unfinished(launch.read(folder.stdout)))
        redacted = (context.redact(job.encode(errors="replace")).decode(errors="replace") for job in jobs)
        exit = exit._replace(left_running=tuple(one_line(job, 300) for job in redacted))
    is_its_own = folder.report.is_file() and not folder.report.is_symlink()  # A link could lead out of its sandbox.
    report = decode_lossily(launch.read_end(folder.report, LONGEST_REPORT)).encode() if is_its_own else None
    raw = meter.transcript(exit, report and context.redact(report))
    transcript = replace(raw, stdout=context.redact(raw.stdout), stderr=context.redact(raw.stderr))
    joined = redact_split_secrets(agent_of(operation).kind, transcript.stdout, ledger.secrets)
    transcript = replace(transcript, stdout=joined)
    output = Output(
        stdout=ledger.artifacts.put(transcript.stdout),
        stderr=ledger.artifacts.put(transcript.stderr),
        report=None if report is None else ledger.artifacts.put(report),
        tally=None if transcript.tally is None else ledger.artifacts.put(transcript.tally),
        exit=exit._asdict(),
        ended_at=ended_at,
    )
    with ledger.record() as tx:
        tx.append(ev.OutputStored(tasks=operation.tasks, operation=operation.id, output=output))
    reading = interpret(operation, transcript, context.policy)
    if operation.kind == "build" and not (is_its_own or reading.failure) and _may_hide_report(folder.report, operation):
        reading = replace(reading, failure=Failure("report", "it is a link or a folder, and must be a plain file."))
    return transcript, _with_remedy(context, operation, transcript, reading)


def _with_remedy(context: Context, attempt: Operation, transcript: Transcript, reading: AgentResult) -> AgentResult:
    """Add to an agent's failure the line of policy that would cure it, if its sandbox seems to be the cause."""
    if not (attempt.launch and (failure := reading.failure) and failure.kind in ("work", "setup", "outage")):
        return reading
    name, log = agent_of(attempt).name, transcript.stdout + b"\n" + transcript.stderr
    remedy = remedies.suggest_for_agent(context, name, attempt.launch.containment, log)
    return replace(reading, failure=replace(failure, detail=f"{remedy}, as {failure.detail}")) if remedy else reading


def _may_hide_report(path: Path, attempt: Operation) -> bool:
    """Return whether the link or folder at the report's path may lead to what the agent wrote.

    A file that is older than the attempt cannot hold that.
    """
    return os.path.lexists(path) and not (path.is_file() and path.stat().st_mtime < attempt.started_at)


def read_brief(context: Context) -> Brief:
    """Return the brief that this attempt was given."""
    return Brief.model_validate_json((context.materials / "brief.json").read_bytes())


def agent_of(operation: Operation) -> Actor:
    assert operation.agent
    return operation.agent


def _job_folder(context: Context) -> JobFolder:
    return context.project.get_agent_job(context.name)


def _format_cap(unit: str, cap: float) -> str:
    return f"{cap:.6f}".rstrip("0").rstrip(".") if unit == "usd" else str(math.ceil(cap))
