"""Adapts any agent that speaks the Agent Client Protocol. It runs in harness's sandbox, and its client outside."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.agents.adapters.acp.orders import Orders
from harness.agents.adapters.acp.profile import Setup
from harness.agents.adapters.acp.profiles import get_profile
from harness.agents.adapters.acp.reading import LastMessage, read_output
from harness.agents.adapters.inheritance import Inheritance, Table
from harness.agents.adapters.protocol import Adapter, AgentResult, Call, Invocation, Transcript, parse_events
from harness.model.base.errors import Refused
from harness.model.config.policy import Agent
from harness.model.records.work import Session
from harness.system.process.access import Access
from harness.system.process.detach import make_module_argv

_IN_HOME = {"HOME": "", "XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
_ALSO_IN_HOME = {"XDG_CACHE_HOME": ".cache", "TMPDIR": "tmp"}
"""For an attempt that only reads. A builder has its workspace's."""
_OVERLOOK = 'set -f; IFS="\n"; git ls-files -z -- $0 | git update-index -z --skip-worktree --stdin; exec "$@"'
"""Keeps the builder's own git from taking the hidden paths, which are the lines of `$0`, for deleted."""


class Acp(Adapter):
    parser = "acp/1"

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str], project: Sequence[Table]) -> Inheritance:
        return get_profile(agent.profile).inherit(name, agent, given)

    def invoke(self, call: Call) -> Invocation:
        assert call.home
        profile, session = get_profile(call.agent.profile), _choose_session(call)
        setup, args = profile.set_up(call, call.home), call.inheritance.args
        flags = [flag for flag in profile.protocol_flags if flag not in (*call.program, *args)]
        overlook = ["/bin/sh", "-c", _OVERLOOK, "\n".join(hidden)] if (hidden := _find_settings_to_hide(call)) else []
        invocation = _in_own_home(call, call.home, setup, [*overlook, *call.program, *flags, *setup.flags, *args])
        orders = Orders(
            profile=call.agent.profile,
            home=call.home,
            folder=_find_folder(call),
            worktree=call.worktree,
            resumes=session.id if session else None,
            model=setup.model,
            effort=call.agent.effort,
            server=call.server,
            prompt=call.prompt,
            pictures=call.pictures,
            builds=call.builds,
            grant=call.grant,
            access=invocation.access or call.access,
        )
        client, stdin = make_module_argv("harness.agents.adapters.acp.client"), orders.model_dump_json()
        # The client sets it for the agent alone. Its own Python would run what a builder left in `~/.local/lib`.
        env = {name: value for name, value in invocation.env.items() if name != "HOME"}
        return replace(invocation, client=client, stdin=stdin, env=env, result_types=("result",), interruptible=True)

    def reopen(self, call: Call) -> Invocation | None:
        profile, session = get_profile(call.agent.profile), _choose_session(call)
        if not (call.home and profile.resume_flag and session):
            return None
        setup = profile.set_up(call, call.home)
        words = [*call.program, *setup.flags, *call.inheritance.args, profile.resume_flag, session.id]
        return _in_own_home(call, call.home, setup, [word for word in words if word not in profile.protocol_flags])

    def read(self, transcript: Transcript, resumed: Session | None) -> AgentResult:
        return read_output(transcript, resumed)

    def activity(self, recent_output: bytes) -> str | None:
        message, doing = LastMessage(), None
        for event in parse_events(recent_output):
            if isinstance(update := event.get("update") or event.get("call"), dict):
                message.add(update)
                if update.get("kind") and (title := update.get("title")):
                    message, doing = LastMessage(), f"$ {title}" if update["kind"] == "execute" else str(title)
        return message.text.strip() or doing


def _in_own_home(call: Call, home: Path, setup: Setup, argv: list[str]) -> Invocation:
    """Return the invocation that runs the program in its own home. One that does not build may write nothing else."""
    profile, access, folder = get_profile(call.agent.profile), call.access, _find_folder(call)
    opened = {Path(os.path.realpath(Path(place).expanduser())) for place in call.agent.writable}
    narrowed = Access.from_rules(
        ("hidden", access.hidden),
        ("readable", (*access.readable, *access.writable)),
        ("writable", [home, *(path for path in access.writable if call.builds or path in opened)]),
        ("hidden", (call.worktree / each for each in _find_settings_to_hide(call))),
    )
    # Not resolved, since the builder may have left a link there. That is replaced before it starts.
    narrowed = replace(narrowed, readable=(*narrowed.readable, *(home / each for each in profile.read_only)))
    places = _IN_HOME if call.builds else _IN_HOME | _ALSO_IN_HOME
    return Invocation(
        argv,
        "",
        {home / path: text for path, text in setup.files.items()},
        env={name: str(home / path) for name, path in places.items()} | dict(setup.env),
        folders=tuple(home / each for each in (*profile.folders, "tmp")),
        access=replace(narrowed, alias=None if folder == call.worktree else (call.worktree, folder)),
    )


def _find_settings_to_hide(call: Call) -> list[str]:
    """Find the settings in a builder's tree that its program would obey. Any other role's tree has none.

    Hiding a link hides what it leads to, so that is listed too if it is in the tree. Raise if it is the tree.
    """
    paths = get_profile(call.agent.profile).project_settings if call.builds and call.agent.sandbox else ()
    found, top = [path for path in paths if os.path.lexists(call.worktree / path)], call.worktree.resolve()
    targets = {Path(os.path.realpath(top / path)): path for path in found if (top / path).is_symlink()}
    if link := targets.get(top):
        message = f"{link} is a link to the top of the repository. Remove it: hiding it would hide every file."
        raise Refused("agent.bad-settings", message, f"git rm {link}")
    return [*found, *(str(each.relative_to(top)) for each in targets if each.is_relative_to(top))]


def _choose_session(call: Call) -> Session | None:
    """Return the session to resume. It works only in its own folder, and only a sandbox can show the worktree there."""
    session = call.resumes
    return session if session and (call.agent.sandbox or session.folder == str(call.worktree)) else None


def _find_folder(call: Call) -> Path:
    """Return the path at which the agent finds its worktree."""
    return Path(session.folder) if (session := _choose_session(call)) and session.folder else call.worktree
