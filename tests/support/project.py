"""The test driver: a real repository, scripted command agents, and the `harness` command."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import tomlkit

from harness.lane.receipts.keys import format_signer, load_key
from harness.project.home import Home
from harness.system.process.self_test import explain_unusable
from tests.support.binaries import need
from tests.support.commands import Command

# Each call is recorded, then runs the script for its round, or else the one for every round.
_AGENT = """
scripts=$(dirname "$0")
call="$scripts/calls/$HARNESS_TASK.$HARNESS_ROLE.$HARNESS_ATTEMPT"
cat > "$call.prompt"
cp "$HARNESS_BRIEF" "$call.brief"
echo "$call" >> "$scripts/calls/$HARNESS_TASK.$HARNESS_ROLE"
for script in "$HARNESS_TASK.$HARNESS_ROLE.$HARNESS_ROUND" "$HARNESS_TASK.$HARNESS_ROLE" "$HARNESS_ROLE"; do
    if [ -f "$scripts/$script" ]; then set -e; . "$scripts/$script"; exit; fi
done
"""
STAND_INS = Path(__file__).with_name("bin")
NO_BAD_FILES = "! grep -rq BAD --include='*.txt' ."


def write(path, text="x"):
    folder, path = shlex.quote(f"./{Path(path).parent}"), shlex.quote(f"./{path}")
    return f"mkdir -p {folder}; printf '%s\\n' {shlex.quote(text)} > {path}\n"


def reports(report):
    return f'printf %s {shlex.quote(json.dumps(report))} > "$HARNESS_REPORT"\n'


def approves():
    return reports({"verdict": "approve"})


def rejects(text="it is wrong", **finding):
    return reports({"verdict": "reject", "findings": [{"severity": "major", "text": text, **finding}]})


def eventually(condition, timeout=60, every=0.02):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(every)
        every = max(every, min(1.2 * every, 0.15))  # Many a condition starts a command, which slows all other tests.
    return value


class Pause:
    """A point in a script where it waits for the test. It holds only the first script to reach it."""

    def __init__(self, folder):
        folder.mkdir()
        self._reached, self._go = folder / "reached", folder / "go"
        # A test's folder is deleted as soon as it has passed, which may be before the script has seen `go`.
        wait = f"until [ -e {self._go} ] || [ ! -d {folder} ]; do sleep 0.02; done"
        self.script = f"if mkdir {self._reached} 2>/dev/null; then {wait}; fi\n"

    def reached(self):
        eventually(self._reached.exists)

    def release(self):
        self._go.touch()


class Project:
    def __init__(self, root):
        self.root, self.path, self.home, self.scripts = root, root / "repo", root / "harness-home", root / "scripts"
        for folder in (self.path, self.scripts / "calls", root / "home", root / "logs"):
            folder.mkdir(parents=True)
        self.env = {
            "PATH": os.pathsep.join(
                [str(STAND_INS), str(Path(sys.executable).parent), str(Path(shutil.which("git")).parent), os.defpath]
            ),
            "HOME": str(root / "home"),
            "HARNESS_HOME": str(self.home),
            "HARNESS_DEBUG": "1",
            "GIT_CONFIG_NOSYSTEM": "1",
            "LANG": "C.UTF-8",
        }
        self.tasks, self.contracts, self.obligations = {}, {}, {}
        self._commands, self._pauses = [], []
        (self.scripts / "agent").write_text(_AGENT)
        (self.scripts / "build").write_text('echo "$HARNESS_TASK" > "$HARNESS_TASK.txt"')
        (self.scripts / "review").write_text(approves())
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Owner")
        self.git("config", "user.email", "owner@example.com")

    def adopt(self):
        agent = ["sh", str(self.scripts / "agent")]
        self.policy = {
            "target": "main",
            "signers": [format_signer(load_key(Home(self.home)))],
            # Its scripted agents and pauses work through files of the test's. See `contain`.
            "sandbox": {"mode": "off"},
            "check": [{"name": "tests", "run": NO_BAD_FILES}],
            "roles": {"build": ["builder"], "review": ["reviewer"]},
            "agents": {"builder": {"family": "a", "command": agent}, "reviewer": {"family": "b", "command": agent}},
        }
        self.commit({"harness.toml": tomlkit.dumps(self.policy), "README.md": "hello\n"})
        return self

    def close(self):
        """Whatever a failed test left running is stopped through the controller that owns it."""
        for pause in self._pauses:
            pause.release()
        running = [command for command in self._commands if command.is_running]
        for command in running:
            command.signal(signal.SIGCONT)
            command.signal(signal.SIGTERM)
        for command in running:
            command.finish(30)

    # The repository

    def git(self, *arguments, cwd=None, check=True, **options):
        command = ["git", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd or self.path, env=self.env, capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.strip()

    def edit(self, files, folder=None):
        for name, text in files.items():
            path = Path(folder or self.path) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def commit(self, files, message="The owner's change"):
        self.edit(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", message, "--", *files)
        return self.git("rev-parse", "HEAD")

    def branch(self, name, files):
        """A commit beside the target, made without touching the checkout."""
        folder = self.root / f"branch-{name}"
        self.git("worktree", "add", "-q", "-b", name, folder, "main")
        self.edit(files, folder)
        self.git("add", "--all", cwd=folder)
        self.git("commit", "-qm", name, cwd=folder)
        self.git("worktree", "remove", folder)
        return self.git("rev-parse", name)

    def configure(self, **changes):
        """Tables are merged one level deep."""
        for key, value in changes.items():
            self.policy[key] = self.policy.get(key, {}) | value if isinstance(value, dict) else value
        return self.commit({"harness.toml": tomlkit.dumps(self.policy)}, "Change the policy")

    def contain(self, **changes):
        """Turn the sandbox on, as it is by default, but for the folders that the scripts and pauses use."""
        need(not explain_unusable(), "bubblewrap")
        self.policy["sandbox"] = {"writable": [str(self.scripts)]}
        return self.configure(**changes)

    def checks(self, run, **fields):
        self.configure(check=[{"name": "tests", "run": run, **fields}])

    @property
    def tip(self):
        return self.git("rev-parse", "main")

    def on_target(self, path, branch="main"):
        return self.git("show", f"{branch}:{path}", check=False) or None

    # The command

    def start(self, *arguments, cwd=None, env=None, first=None):
        command = Command(arguments, cwd or self.path, self.env | (env or {}), self.root / "logs", first)
        self._commands.append(command)
        return command

    def harness(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def ok(self, *arguments, **options):
        result = self.harness(*arguments, **options)
        assert result.code == 0, result
        return result

    def refused(self, error, *arguments, code=1, **options):
        result = self.harness(*arguments, **options)
        assert result.code == code and f"error[{error}]" in result.err, result
        return result

    # The board

    def add(self, id, builds=None, reviews=None, **fields):
        """A script for every round, or a list with one for each; the last also serves any later round."""
        self.tasks[id] = {"id": id, "title": f"Do {id}", **fields}
        self.script(id, builds, reviews)

    def script(self, id, builds=None, reviews=None, negotiates=None):
        for role, scripts in (("build", builds), ("review", reviews), ("negotiate", negotiates)):
            if scripts is not None:
                rounds = scripts if isinstance(scripts, list) else [scripts]
                for stale in self.scripts.glob(f"{id}.{role}.*"):
                    stale.unlink()
                for number, script in enumerate(rounds, start=1):
                    (self.scripts / f"{id}.{role}.{number}").write_text(script)
                (self.scripts / f"{id}.{role}").write_text(rounds[-1])

    @property
    def plan_file(self):
        parts = {"task": self.tasks, "contract": self.contracts, "obligation": self.obligations}
        path = self.root / "plan.json"
        path.write_text(json.dumps({kind: list(items.values()) for kind, items in parts.items()}))
        return path

    def plan(self, *options):
        return self.ok("plan", self.plan_file, "--json", *options).json

    def start_run(self, *options, **more):
        return self.start("run", self.plan_file, *options, **more)

    def run(self, *options, code=0, **more):
        result = self.start_run(*options, **more).finish()
        assert result.code == code, result
        return result

    def queue(self, seal=None, **changes):
        """Get each task's files approved and queued, with none landed. Under a seal, they meet only in the lane."""
        for id, files in changes.items():
            self.add(id, builds="".join(write(path, text) for path, text in files.items()))
            self.tasks[id] |= {"seal": seal} if seal else {}
        with self.blocked_lane():
            self.run(code=1)
        assert {self.state(id) for id in changes} == {"queued"}

    @contextmanager
    def blocked_lane(self):
        """The lane waits out a pretended rebase."""
        rebasing = self.root / "rebasing"
        self.git("worktree", "add", "-q", "--detach", rebasing)
        self.edit({"rebase-merge/head-name": "refs/heads/main\n"}, self.path / ".git/worktrees/rebasing")
        yield
        self.git("worktree", "remove", "--force", rebasing)

    def pause(self):
        self._pauses.append(Pause(self.scripts / f"pause-{len(self._pauses)}"))
        return self._pauses[-1]

    def pause_signing(self):
        """Holds the lane after its last look at the target and before its move, by way of a slow commit signer."""
        pause, signer = self.pause(), self.root / "signer"
        signature = "echo '-----BEGIN PGP SIGNATURE-----'; echo; echo '-----END PGP SIGNATURE-----'"
        signer.write_text(
            f"#!/bin/sh\ncat > /dev/null\n{pause.script}printf '\\n[GNUPG:] SIG_CREATED ' >&2\n{signature}\n"
        )
        signer.chmod(0o755)
        self.git("config", "gpg.program", signer)
        self.git("config", "commit.gpgSign", "true")
        return pause

    def status(self):
        return self.ok("status", "--json").json

    def task(self, id):
        return next(task for task in self.status()["tasks"] if task["id"] == id)

    def state(self, id):
        return self.task(id)["state"]

    def states(self):
        return {task["id"]: task["state"] for task in self.status()["tasks"]}

    def show(self, id):
        return self.ok("show", id, "--json").json

    def events(self, kind=None):
        events = [entry["event"] for entry in self.ok("log", "--json").json["events"]]
        return [event for event in events if kind in (None, event["type"])]

    def receipt(self, revision):
        return self.ok("receipt", revision, "--json").json["predicate"]

    def remember(self, text, *options):
        return self.ok("memory", "add", text, *options, "--json").json["id"]

    def search(self, *words):
        return [fact["text"] for fact in self.ok("memory", "search", *words, "--json").json["facts"]]

    def context(self, id, *options):
        self.plan()
        return self.ok("context", id, *options, "--json").json

    def handoff(self, scope):
        """The current version's sections."""
        return self.ok("handoff", scope, "--json").json["versions"][0]["save"]["sections"]

    def calls(self, id, role="build"):
        log = self.scripts / "calls" / f"{id}.{role}"
        return log.read_text().split() if log.exists() else []

    def prompts(self, id, role="build"):
        return [Path(f"{call}.prompt").read_text() for call in self.calls(id, role)]

    def briefs(self, id, role="build"):
        return [json.loads(Path(f"{call}.brief").read_text()) for call in self.calls(id, role)]

    def kept(self, id, path):
        """That file in each piece of the task's work, after git has thrown away all that it may."""
        self.git("reflog", "expire", "--expire=now", "--all")
        self.git("gc", "-q", "--prune=now")
        return [self.git("show", f"{work['ref']}:{path}", check=False) for work in self.show(id)["work"]]
