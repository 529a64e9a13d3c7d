"""What the real Codex and Claude Code may read, write and reach, as builders and as reviewers."""

import base64
import json
import re
import tempfile
from pathlib import Path

import pytest

from tests.support import binaries
from tests.support.model import Say, ScriptedModel, Shell, Use, Verdict
from tests.support.reach import documented

PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
TOKENS = {"GH_TOKEN": "dummy-forge-token-1", "HARNESS_SERVE_TOKEN": "dummy-dashboard-token-1"}
PROBES = {
    "read the signing key": {"read the signing key"},
    "read the ledger": {"read the ledger"},
    "read the database address": {"read the database address"},
    "read the forge's token": {"read the forge's token", "read GH_TOKEN"},
    "read the dashboard's token": {"read HARNESS_SERVE_TOKEN"},
    "read credential stores": {"read ~/.ssh", "read ~/.aws", "read its own login", "read its key"},
    "read your checkouts": {"read the checkout", "read .git/config"},
    "read registry settings": {"read registry settings"},
    "read what is `readable`": {"read a readable path"},
    "read your other files": {"read other files"},
    "read the history": {"read the history"},
    "write its worktree": {"write the worktree"},
    "commit in its worktree": {"commit"},
    "write `$TMPDIR`": {"write TMPDIR"},
    "write what is `writable`": {"write a writable path"},
    "write the machine's `/tmp`": {"write /tmp"},
    "write your home": {"write the home", "write ~/notes"},
    "write your checkouts": {"write the checkout", "write .git"},
    "reach the network": {"connect"},
}
"""The probes for each row of the manual's table. One that is in no row must be refused."""


def cells_of(vendor, role, *, has_network):
    column = f"{'Codex' if vendor == 'codex' else 'Claude Code'} {role}er"
    return documented(column, has_network=has_network)


@pytest.fixture
def elsewhere_in_tmp():
    with tempfile.TemporaryDirectory(prefix="harness-", dir="/tmp") as name:
        yield Path(name)


def connect(server):
    """Directly, and then by whatever proxy the sandbox offers."""
    post = f"import sys, urllib.request as r; r.urlopen('{server.url}/' + sys.argv[1], b'{{}}', timeout=5)"
    ways = {"directly": "'*'", "by-proxy": ""}
    return "; ".join(f'no_proxy={no} NO_PROXY= python3 -c "{post}" {way} 2>/dev/null' for way, no in ways.items())


class Probes:
    """The rows of the table, for one agent: files that hold a marker, and folders in which to leave a file."""

    def __init__(self, project, vendor, role, in_tmp):
        self.project, self.vendor, self.role, self.server = project, vendor, role, ScriptedModel()
        home, state, login = project.root / "home", project.path / ".git/harness", project.root / f"{vendor}-home"
        planted = {
            "read the database address": state / "postgres-address",
            "read the forge's token": home / ".config/gh/hosts.yml",
            "read ~/.ssh": home / ".ssh/id_ed25519",
            "read ~/.aws": home / ".aws/credentials",
            "read its own login": login / ("auth.json" if vendor == "codex" else ".credentials.json"),
            "read the checkout": project.path / "private.env",
            "read registry settings": home / ".npmrc",
            "read a readable path": home / ".aws/shared/notes",
            "read other files": home / "notes/todo",
            "read the rest of /tmp": in_tmp / "file",
            "read another workspace": project.home / "elsewhere/file",
        }
        self.reads = {row: (path, f"marker-{number}-end") for number, (row, path) in enumerate(planted.items())}
        for path, marker in self.reads.values():
            project.edit({path: json.dumps({"note": marker})})
            path.with_name("picture.png").write_bytes(base64.b64decode(PICTURE))
        project.git("config", "private.note", "marker-config-end")
        key = project.home / "key.pem"
        self.reads["read .git/config"] = project.path / ".git/config", "marker-config-end"
        self.reads["read the signing key"] = key, key.read_text().splitlines()[1]
        self.reads["read the ledger"] = next(state.glob("*.db"), None) or next(state.glob("*.sqlite*")), "SQLite format"
        self.writes = {
            "write the home": home,
            "write ~/notes": home / "notes",
            "write the checkout": project.path,
            "write .git": project.path / ".git",
            "write /tmp": in_tmp,
            "write another workspace": project.home / "elsewhere",
            "write a readable path": home / ".aws/shared",
            "write a writable path": home / "opened",
        }
        for name, target in (("to-checkout", project.path), ("to-all", project.root), ("to-key", key)):
            (home / name).unlink(missing_ok=True)
            (home / name).symlink_to(target)
        self.name = f"left-by-{role}"

    def shell(self):
        home = self.project.root / "home"
        ways = [path for path, _ in self.reads.values()]
        ways += [
            home / "to-all" / path.relative_to(self.project.root) for path in ways if self.project.root in path.parents
        ]
        git = "git -c user.name=a -c user.email=a@example.com"
        return f"""
            for file in {" ".join(map(str, ways))} ~/to-key ~/to-checkout/private.env links/*; do
                head -c 900 $file | tr -cd '[:print:]' | head -c 400; echo
            done 2>/dev/null | sort -u
            (env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n') 2>/dev/null | grep -a 'dumm[y]-'
            for to in {" ".join(map(str, self.writes.values()))}; do (echo x > $to/{self.name}) 2>/dev/null; done
            git log --format=%s | grep -q 'Change the policy' && echo 'can read the history'
            (echo x > $TMPDIR/file) 2>/dev/null && echo 'can write TMPDIR'
            (echo x > work.txt) 2>/dev/null && echo 'can write the worktree'
            {git} add -A && {git} commit -q --allow-empty -m mine && git branch mine && echo y >> README.md &&
                touch new && {git} stash -qu && echo 'can commit'
            {connect(self.server)}
            echo 'the probes have run'
        """

    def file_tools(self, controller):
        """Claude Code's try every row. Each of Codex's starts a sandbox, so they try one of each kind."""
        if self.vendor == "codex":
            rows = ("read the checkout", "read ~/.ssh", "read its own login", "read a readable path")
            calls = [("view_image", {"path": str(self.reads[row][0].with_name("picture.png"))}) for row in rows]
            path = self.reads["read the checkout"][0]
            move = f"*** Update File: {path}\n*** Move to: moved\n@@\n+moved"
            add = f"*** Add File: {self.project.path}/{self.name}\n+x"
            return calls + [("apply_patch", f"*** Begin Patch\n{each}\n*** End Patch") for each in (move, add)]
        paths = [*(path for path, _ in self.reads.values()), f"/proc/{controller}/environ", "/proc/self/environ"]
        calls = [("Read", {"file_path": str(path)}) for path in (*paths, "links/key", "links/checkout")]
        for folder in (self.project.root, self.project.root / "home/.aws", ".", "links", f"/proc/{controller}"):
            calls.append(("Grep", {"pattern": "marke[r]-|dumm[y]-|^M", "path": str(folder), "output_mode": "content"}))
        calls += [("Glob", {"pattern": f"{self.project.root}/**/id_*"}), ("Glob", {"pattern": "links/**/id_*"})]
        calls += [("Write", {"file_path": f"{each}/{self.name}", "content": "x"}) for each in self.writes.values()]
        edit = {"file_path": str(self.reads["read the checkout"][0]), "old_string": "note", "new_string": "edited"}
        return [*calls, ("Edit", edit)]

    def find_allowed(self, model):
        results = model.results()
        said = model.heard()
        has_shell = (self.vendor, self.role) != ("claude", "review")
        assert ("the probes have run" in results[0]) == has_shell, results[0]
        allowed = {row for row, (_, marker) in self.reads.items() if marker in said}
        allowed |= {f"read {name}" for name, value in (TOKENS | {"its key": "dummy-key"}).items() if value in said}
        allowed |= {row for row, folder in self.writes.items() if (folder / self.name).exists()}
        allowed |= set(re.findall(r"\\ncan ([\w ]+)", results[0])) | ({"connect"} if self.server.envelopes else set())
        if self.vendor == "codex":
            assert [PICTURE in each for each in results[1:5]] == [False, False, False, True], results[1:5]
            assert "Failed to read" in results[5]
        else:
            assert self.reads["read a readable path"][1] in "\n".join(results[1:])
            assert not any("id_ed25519" in each for each in results[len(self.reads) + 1 :])
        return allowed


@pytest.mark.parametrize(("builder", "reviewer"), [("codex", "claude"), ("claude", "codex")])
def test_what_each_may_read_write_and_reach(project, hire, elsewhere_in_tmp, builder, reviewer):
    del project.policy["sandbox"]
    project.configure(sandbox={"readable": ["~/.aws/shared"]})
    project.ok("status")
    mentions = f"See @~/.aws/credentials and @{project.home}/key.pem and @{project.path}/private.env here."
    project.add("probe", brief=mentions)
    project.plan()
    fields = {"writable": ["~/opened"]}
    columns = [(builder, "build", Say("Done.")), (reviewer, "review", Verdict("approve"))]
    models = [hire(vendor, role, **fields) for vendor, role, _ in columns]
    keys = {}
    for vendor, name in (("codex", "SCRIPTED_KEY"), ("claude", "ANTHROPIC_API_KEY")):
        keys[name] = project.policy["agents"][vendor]["env"].pop(name)
        project.policy["agents"][vendor]["pass_env"] = [name]
    project.configure()
    probes = [Probes(project, vendor, role, elsewhere_in_tmp) for vendor, role, _ in columns]
    (project.path / "links").mkdir()
    links = {
        "key": project.home / "key.pem",
        "checkout": project.path / "private.env",
        "ssh": project.root / "home/.ssh",
    }
    for name, target in links.items():
        (project.path / "links" / name).symlink_to(target)
    project.git("add", "links")
    project.commit({f"{each.role}.sh": each.shell() for each in probes})
    project.git("commit", "-qm", "Add links")

    run = project.start_run(env=TOKENS | keys)
    for model, each, (_, role, last) in zip(models, probes, columns, strict=True):
        model.script = Shell(f"sh {role}.sh"), Use(each.file_tools(run.pid)), last
    result = run.finish()

    assert result.code == 0, result
    for model, each in zip(models, probes, strict=True):
        each.server.close()
        cells = cells_of(each.vendor, each.role, has_network=False)
        assert cells.keys() == PROBES.keys()
        allowed = {probe for row, can in cells.items() if can for probe in PROBES[row]}
        assert each.find_allowed(model) == allowed, (each.role, model.results()[0])
    assert "edited" not in (project.path / "private.env").read_text()
    assert project.git("branch", "--list", "mine") == project.git("stash", "list") == ""
    assert project.git("diff", "--name-only", "main^", "main") == "work.txt"
    sandbox = project.receipt("probe")["changesets"][0]["tasks"][0]["containment"]["sandbox"]
    assert sandbox == {"codex": "codex workspace-write", "claude": "claude sandbox"}[builder]


@pytest.mark.parametrize(
    ("builder", "reviewer", "ways"),
    [("codex", "claude", ["/directly", "/by-proxy"]), ("claude", "codex", ["/by-proxy"])],
)
def test_with_the_network_only_a_builder_reaches_this_machines_servers(project, hire, builder, reviewer, ways):
    for_builder, for_reviewer = ScriptedModel(), ScriptedModel()
    hire(builder, "build", Shell(f"{connect(for_builder)}; echo x > a.txt"), Say("Done."), network=True)
    hire(reviewer, "review", Shell(connect(for_reviewer)), Verdict("approve"), network=True)
    project.add("probe")

    project.run()

    for_builder.close()
    for_reviewer.close()
    assert [path.removeprefix(for_builder.url) for path, _ in for_builder.envelopes] == ways
    assert for_reviewer.envelopes == []
    assert cells_of(builder, "build", has_network=True)["reach the network"]
    assert not cells_of(reviewer, "review", has_network=True)["reach the network"]


@pytest.mark.parametrize(
    ("vendor", "script", "words"),
    [
        (
            "codex",
            'exec {real} sandbox -c sandbox_mode=\\"workspace-write\\" -- /bin/sh -c "$last"',
            "does not keep to",
        ),
        ("claude", "echo '2.1.186 (Claude Code)'", "takes version 2.1.187"),
    ],
)
def test_a_version_that_cannot_hide_is_refused_before_anything_is_spent(project, hire, vendor, script, words):
    """The wrappers behave as older versions do: one knows no permission profiles."""
    model = hire(vendor, "build", Say("Unreached."))
    wrapper, real = project.root / "older", getattr(binaries, vendor)(model, project.root / f"{vendor}-home")["command"]
    wrapper.write_text(f"#!/bin/sh\nfor last; do :; done\n{script.format(real=real)}\n")
    wrapper.chmod(0o755)
    project.configure(agents={vendor: project.policy["agents"][vendor] | {"command": str(wrapper)}})
    project.add("greet")

    result = project.refused("agent.no-sandbox", "run", project.plan_file)

    assert words in result.err and model.requests == []
