"""Gathers what the owner needs to judge a task: its history, its diff, and one attempt's input and output."""

from contextlib import suppress
from dataclasses import dataclass

from harness.agents.adapters.registry import ADAPTERS
from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.adapters.transcripts.storing import redact_split_secrets
from harness.agents.attempts import inspection
from harness.agents.attempts.bulletins import read_bulletin
from harness.agents.attempts.changes import read_live_patches
from harness.agents.attempts.transcripts import read_recent_events
from harness.model.base.errors import BadInput, HarnessError
from harness.model.base.patches import find_old_name, list_hunk_lines
from harness.model.base.text import strip_controls
from harness.model.config.kinds import CAPABILITIES
from harness.model.memory.selection import Manifest
from harness.model.records.descriptions import describe_event
from harness.model.records.events import CandidateSubmitted, ClaimGranted, Entry, FindingsRaised
from harness.model.records.work import Work
from harness.model.tasks.interruptions import find_objection
from harness.model.tasks.task import Task
from harness.project.project import Project
from harness.system.git.command import decode_output
from harness.system.git.history import read_diff
from harness.system.process import launch
from harness.tasks.history import Attempt, TaskStory, read_story
from harness.tasks.inbox import Decision, read_decision

_DIFF_LINES, _FILE_LINES, _FILES = 5000, 1500, 300
_LOG_BYTES, _LOG_LINES = 2**18, 40


@dataclass(frozen=True)
class FileDiff:
    path: str
    added: int
    removed: int
    patch: str | None
    """None where it is too long to show."""
    protected: bool
    """It is why the owner is asked, so it comes first and is never too long."""


@dataclass(frozen=True)
class Diff:
    task: str
    base: str
    commit: str
    files: list[FileDiff]
    more_files: int


@dataclass(frozen=True)
class Changes:
    files: list[FileDiff]
    more_files: int


@dataclass(frozen=True)
class AttemptDetail:
    id: str
    log: str | None
    """The end of what it printed. None if that has been forgotten."""
    manifest: Manifest | None
    transcript: list[TranscriptEvent]
    """The last of what it said and did."""
    changes: Changes | None
    """What a running builder has changed since it started."""
    is_running: bool


@dataclass(frozen=True)
class Told:
    seq: int
    at: float
    text: str


@dataclass(frozen=True)
class TaskDetails:
    story: TaskStory
    decision: Decision
    diffs: list[Diff]
    """One for each task of its changeset. They are of the very commits that `decision` names."""
    attempt: AttemptDetail | None
    history: list[Told]
    """Its last 200 events."""
    round: int
    """The last that has begun. The story's `round` is already the next once the work has been sent back."""
    can_steer: bool = False


def describe_task(project: Project, task_id: str, attempt_id: str | None) -> TaskDetails:
    """Return a task's details. Without `attempt_id`, show a running attempt, or else the latest build."""
    told = read_story(project, task_id)
    with project.ledger.read() as reader:
        decision, changeset = read_decision(reader, task_id), reader.changeset(task_id)
        entries, can_steer = reader.entries(told.id), not find_objection("steer", reader.task(told.id))
    history = [Told(entry.seq, entry.at, describe_event(entry.event)) for entry in entries[-200:]]
    project.obtain(*changeset.commits)
    diffs = [
        _describe_diff(project, task, work)
        for task in changeset.tasks
        if (work := task.build.candidate or task.build.work)
    ]
    chosen = [each for each in told.attempts if attempt_id in (None, each.id)]
    chosen.sort(key=lambda each: (not each.ended_at, each.kind == "build"))
    if attempt_id and not chosen:
        raise BadInput("attempt.unknown", f'{told.id} has no attempt "{attempt_id}".', f"harness show {told.id}")
    attempt = _describe_attempt(project, told.id, chosen[-1]) if chosen else None
    return TaskDetails(told, decision, diffs, attempt, history, _find_last_round(entries), can_steer)


def _find_last_round(entries: list[Entry]) -> int:
    """Return the number of the last round in which anyone claimed the task or offered work for it."""
    last = upcoming = 1
    for event in (entry.event for entry in entries):
        upcoming += isinstance(event, FindingsRaised)
        last = upcoming if isinstance(event, ClaimGranted | CandidateSubmitted) else last
    return last


def _describe_diff(project: Project, task: Task, work: Work) -> Diff:
    patches = read_diff(project.repository, work.base, work.commit).patches
    files = _describe_files(patches, _find_protected(patches, task))
    return Diff(task.id, work.base, work.commit, files, len(patches) - len(files))


def _describe_files(patches: dict[str, str], protected: dict[str, None]) -> list[FileDiff]:
    files, room = [], _DIFF_LINES
    for path in [*protected, *(path for path in patches if path not in protected)][: max(_FILES, len(protected))]:
        patch = patches[path]
        lines = list_hunk_lines(patch)
        fits = path in protected or (len(lines) <= min(room, _FILE_LINES) and len(patch) < 200 * _FILE_LINES)
        room -= len(lines) if fits and path not in protected else 0
        added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
        files.append(FileDiff(path, added, removed, patch if fits else None, path in protected))
    return files


def _find_protected(patches: dict[str, str], task: Task) -> dict[str, None]:
    """Return the files that are protected or meet a risk rule, under their old or new name, in the diff's order."""
    asked = task.question or task.gate.checked
    paths = {*asked.protected, *(risk.partition(":")[2] for risk in asked.risks)} if asked else set()
    return {path: None for path, patch in patches.items() if path in paths or find_old_name(patch) in paths}


def _describe_attempt(project: Project, task: str, attempt: Attempt) -> AttemptDetail:
    manifest = log = None
    with suppress(HarnessError):
        if attempt.launch:  # It may have been launched since it was read.
            manifest = inspection.inspect_past(project, task, attempt.id).manifest
    with suppress(HarnessError):
        log = _read_log(project, attempt)
    transcript = read_recent_events(project, attempt) if attempt.launch else []
    return AttemptDetail(attempt.id, log, manifest, transcript, _read_changes(project, attempt), not attempt.ended_at)


def _read_changes(project: Project, attempt: Attempt) -> Changes | None:
    bulletin = read_bulletin(project, attempt)
    patches = bulletin.patches if bulletin else read_live_patches(project, attempt)
    return Changes(_describe_files(patches.by_path, {}), patches.more_files) if patches else None


def _read_log(project: Project, attempt: Attempt) -> str:
    """Return the end of an attempt's output. A vendor's stream of JSON becomes lines that say what the agent did."""
    assert attempt.agent
    if attempt.output:
        stdout, stderr = map(project.ledger.artifacts.get, (attempt.output.stdout, attempt.output.stderr))
    elif attempt.host and not (project.jobs / attempt.id).exists():
        return f"[It is on {attempt.host}, which sends its log when it ends.]"
    else:
        project.learn_secrets()
        folder = project.get_agent_job(attempt.id)
        ends = (launch.read_end(stream, 2 * _LOG_BYTES) for stream in (folder.stdout, folder.stderr))
        stdout, stderr = map(project.ledger.secrets.redact, ends)
        stdout = redact_split_secrets(attempt.agent.kind, stdout, project.ledger.secrets)
    lines = stdout[-_LOG_BYTES:].splitlines()
    if CAPABILITIES[attempt.agent.kind].has_login:
        said = [text for line in lines if (text := ADAPTERS[attempt.agent.kind].activity(line))]
        said = [text for text, last in zip(said, [None, *said], strict=False) if text != last]
    else:
        said = list(map(decode_output, lines))
    ending = [*said[-_LOG_LINES:], *decode_output(stderr[-_LOG_BYTES:]).splitlines()[-_LOG_LINES // 2 :]]
    return strip_controls("\n".join(line[:2000] for line in ending))
