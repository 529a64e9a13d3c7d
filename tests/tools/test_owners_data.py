"""Backups, exports, forgetting, privacy and secrets."""

import json
import os
import shutil
import stat

import pytest

from tests.support.binaries import need
from tests.support.project import Project, rejects, reports, write

SECRET = 'sk-4f9a"7c21-dummy'


def start_afresh(project, clone_from=None):
    """Another machine: an empty home, and a clone that has only the branches."""
    project.git("clone", "-q", "--no-local", clone_from or project.path, project.root / "clone")
    for folder in (project.path, project.home):
        shutil.rmtree(folder)
    project.path = project.root / "clone"
    project.git("config", "user.name", "Owner")
    project.git("config", "user.email", "owner@example.com")


@pytest.fixture
def busy(project):
    project.configure(limits={"repairs": 0})
    project.add("landed")
    project.run()
    project.add("parked", reviews=rejects())
    project.queue(queued={"queued.txt": "built before the backup"})
    return project


@pytest.mark.parametrize("how", ["backup", "backup --with-key", "export"])
def test_a_backup_restored_on_an_empty_home_gives_the_same_status_and_lands_what_was_queued(busy, how):
    project, saved = busy, busy.root / "saved"
    before = project.status(), project.show("parked"), project.ok("diff", "parked").out
    project.ok("ledger", *how.split(), saved)
    start_afresh(project)

    restored = project.ok("ledger", "restore", saved, "--json").json

    assert (project.status(), project.show("parked"), project.ok("diff", "parked").out) == before
    assert restored["next"] == ("harness status" if "key" in how else "harness init")
    if "key" not in how:
        project.ok("init", "--yes")
        project.git("commit", "-qam", "Add this machine")
    project.run(code=1)
    assert project.on_target("queued.txt") == "built before the backup"
    assert (len(project.calls("queued")), len(project.calls("queued", "review"))) == (1, 1)
    assert "2 landings verified" in project.ok("verify", "--no-fetch").out
    project.ok("ledger", "check")


def test_a_backup_made_during_a_run_holds_unpushed_landings_and_restarts_what_was_running(project):
    project.git("clone", "-q", "--bare", ".", remote := project.root / "remote")
    project.git("remote", "add", "origin", remote)
    project.git("fetch", "-q")
    pause = project.pause()
    project.add("first")
    project.add("second", after=["first"], builds=pause.script + "cp first.txt second.txt")
    run = project.start_run()
    pause.reached()
    saved = shutil.copy(project.ok("ledger", "backup", "--with-key", "--json").json["path"], project.root)
    pause.release()
    run.finish()
    start_afresh(project, remote)

    *_, landed = project.ok("ledger", "restore", saved, "--json").json["next"].split()

    assert project.states() == {"first": "parked", "second": "waiting"} and project.on_target("first.txt") is None
    project.git("merge", "-q", landed)
    assert project.states() == {"first": "landed", "second": "ready"}
    project.run()
    assert project.on_target("second.txt") == "first"


def test_a_damaged_backup_is_refused_and_changes_nothing(busy):
    project, good = busy, busy.root / "good"
    project.ok("ledger", "export", good)
    project.ok("ledger", "backup", archive := project.root / "cut.tar.gz")
    project.refused("backup.exists", "ledger", "backup", archive, code=2)
    archive.write_bytes(archive.read_bytes()[:-2000])
    start_afresh(project)
    damages = {
        "events.jsonl": [
            lambda data: data.replace(b"Do parked", b"Do evil"),
            lambda data: data[: data.rindex(b'{"seq')],
        ],
        "work.bundle": [lambda data: data[:-50]],
        "manifest.json": [lambda data: b"[]"],
        f"artifacts/{next((good / 'artifacts').iterdir()).name}": [lambda data: b"edited"],
    }

    for name, damage in [(file, each) for file in damages for each in damages[file]]:
        whole = (good / name).read_bytes()
        (good / name).write_bytes(damage(whole))
        project.refused("backup.damaged", "ledger", "restore", good, code=2)
        (good / name).write_bytes(whole)
    for source in (archive, project.path / "README.md"):
        project.refused("backup.damaged", "ledger", "restore", source, code=2)

    assert project.states() == {} and project.git("for-each-ref", "refs/harness") == ""


@pytest.mark.parametrize("ledger", ["newer", "truncated"])
def test_a_restore_replaces_a_ledger_only_when_told_to_and_keeps_it(project, ledger):
    project.ok("add", "One")
    project.ok("ledger", "backup", saved := project.root / "saved")
    project.ok("add", "Two")
    file = project.path / ".git/harness/ledger.db"
    if ledger == "truncated":
        file.write_bytes(file.read_bytes()[:5000])
    was = file.read_bytes()

    project.refused("restore.not-empty", "ledger", "restore", saved)
    kept = project.ok("ledger", "restore", saved, "--replace", "--json").json["replaced"]

    assert list(project.states()) == ["one"] and (project.path / kept).read_bytes() == was


@pytest.mark.both_databases
def test_forgetting_removes_the_bytes_and_leaves_the_chain_the_receipts_and_backups_valid(project):
    project.add("api", builds=write("api.txt") + "echo something private")
    project.run()
    stdout = project.show("api")["attempts"][0]["output"]["stdout"]

    project.ok("forget", stdout[:12], "--why", "it was private")

    assert "it was private" in project.refused("ledger.forgotten", "artifact", stdout[:12]).err
    assert not any(b"something private" in path.read_bytes() for path in stored(project))
    for fine in ("ledger check", "ledger rebuild", "ledger reread", "ledger backup", "verify", f"forget {stdout}"):
        project.ok(*fine.split())
    project.refused("ledger.unknown-artifact", "forget", "", code=2)


def test_gc_removes_only_what_is_old_and_finished(busy):
    project = busy
    prompts = {id: project.show(id)["attempts"][0]["launch"]["prompt"] for id in project.states()}
    assert project.ok("gc", "--json").json == {"artifacts": [], "bytes": 0, "worktrees": 0, "refs": 0}
    for path in (*stored(project), *project.home.glob("**/*.state")):
        os.utime(path, (0, 0))
    project.ok("gc", "--dry-run")
    project.ok("artifact", prompts["landed"])

    assert project.ok("gc", "--json").json["worktrees"] > 0

    project.refused("ledger.forgotten", "artifact", prompts["landed"])
    for artifact in (prompts["parked"], prompts["queued"], project.show("landed")["receipt"]):
        project.ok("artifact", artifact)
    project.ok("gc", "--older-than", "1ms")
    assert project.kept("landed", "landed.txt") == ["landed"] and project.git("worktree", "list").count("\n") == 0
    project.ok("ledger", "check")
    project.run(code=1)
    assert project.state("queued") == "landed"


def stored(project):
    return [path for path in (project.path / ".git/harness").rglob("*") if path.is_file()]


def test_state_is_private_whatever_the_umask_and_wherever_the_home(project):
    project.home.chmod(0o755)
    project.add("api")
    project.run(first=open_umask)
    project.ok("ledger", "backup", project.root / "saved", first=open_umask)
    project.ok("ledger", "export", project.root / "exported", first=open_umask)

    state = project.path / ".git/harness"
    private = [state, state / "ledger.db", *state.glob("artifacts/*/*"), project.home / "key.pem"]
    private += [project.home / "repositories", project.root / "saved", project.root / "exported"]
    assert [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def open_umask():
    os.umask(0)


def test_known_secrets_are_redacted_before_anything_is_stored(project):
    project.commit({".gitignore": ".env\n"})
    project.edit(
        {".env": "export STRIPE_SECRET='from-dotenv-91'\nDB=postgres://app:in-a-url-77@db/x\nMODE=development\n"}
    )
    project.configure(workspace={"pass_env": ["MY_API_KEY", "PIN"], "secrets": ["PIN"], "copy": [".env"]})
    tells = f'echo "$MY_API_KEY" $PIN; cat .env {project.home}/key.pem'
    project.checks(f"{tells}; ! grep -q BAD api.txt")
    says = reports({"verdict": "approve", "summary": f"I saw {SECRET}"})
    project.add("api", builds=[f"{tells} >&2; {write('api.txt', 'BAD')}", write("api.txt")], reviews=says, brief=SECRET)
    env = {"MY_API_KEY": SECRET, "PIN": "zq81"}

    result = project.run(env=env)
    project.ok("undo", "api", "--why", SECRET, env=env)

    everything = b"".join(path.read_bytes() for path in stored(project)).decode(errors="replace")
    everything += (
        result.err + json.dumps(project.receipt("api")) + project.git("log", "main") + project.prompts("api")[1]
    )
    key = (project.home / "key.pem").read_text().split("\n")[1]
    assert [each for each in ("7c21-dummy", "zq81", "from-dotenv-91", "in-a-url-77", key) if each in everything] == []
    assert "[redacted MY_API_KEY]" in everything and "MODE=development" in everything
    assert project.ok("plan", project.plan_file, "--json", env=env).json["unchanged"] == ["api"]
    project.ok("verify")


def test_a_secret_that_the_owner_types_is_redacted_too_and_plain_words_are_not(project):
    project.commit({".gitignore": ".env\n"})
    project.edit({".env": "API_TOKEN=from-dotenv-91\nSORT_KEY=created_at\nCACHE_KEY=orders-v2\n"})
    project.configure(workspace={"copy": [".env"], "env": {"PIN": "1234"}, "secrets": ["PIN", "!CACHE_KEY"]})
    project.script(
        "index", reviews=reports({"verdict": "approve", "summary": "1234", "usage": {"input_tokens": 112345}})
    )

    added = project.ok("add", "Use from-dotenv-91")
    project.ok("cancel", "use-redacted-api-token", "--why", "from-dotenv-91")
    project.ok("add", "Index created_at for orders-v2", "--id", "index")
    project.ok("run")

    assert "A secret's value was taken out" in added.out and "from-dotenv-91" not in json.dumps(project.events())
    assert project.git("log", "-1", "--format=%s") == "Index created_at for orders-v2"
    assert project.show("index")["reviews"][0]["summary"] == "[redacted PIN]"


@pytest.mark.parametrize("receipts", ["kept", "lost"])
def test_what_landed_after_a_backup_is_not_built_or_landed_again(project, receipts):
    project.add("a")
    project.add("b", after=["a"])
    project.plan()
    project.ok("ledger", "backup", saved := project.root / "saved")
    project.run()
    tip = project.tip
    if receipts == "lost":
        project.git("update-ref", "-d", "refs/notes/harness")

    said = project.ok("ledger", "restore", saved, "--replace").out
    project.run(code=int(receipts == "lost"))

    assert set(project.states().values()) == {"landed" if receipts == "kept" else "parked"} and "a, b" in said
    assert (project.tip, len(project.calls("a"))) == (tip, 1)
    project.ok("ledger", "check")


def test_a_backup_needs_no_branch_but_the_target_and_holds_large_files(project):
    need(shutil.which("git-lfs", path=os.defpath), "git-lfs")
    project.git("config", "--global", "filter.lfs.process", "git-lfs filter-process")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    project.git("clone", "-q", "--bare", ".", remote := project.root / "remote")
    project.git("remote", "add", "origin", remote)
    project.git("fetch", "-q")
    project.git("update-ref", "refs/remotes/origin/gone", project.branch("gone", {"data.bin": "large"}))
    project.ok("add", "data")
    project.ok("submit", "data", "--ref", "gone")
    project.ok("ledger", "backup", "--with-key", saved := project.root / "saved")
    start_afresh(project, remote)

    project.ok("ledger", "restore", saved)
    project.ok("run")

    assert (project.path / "data.bin").read_text() == "large" != project.on_target("data.bin")


def test_a_backup_is_not_restored_into_another_repository(project):
    project.ok("add", "One")
    project.ok("ledger", "backup", saved := project.root / "saved")
    other = Project(project.root / "other")
    other.commit({"other.txt": "x"})

    other.refused("restore.other-repository", "ledger", "restore", saved)


def test_an_artifact_that_was_lost_can_be_written_off(project):
    project.add("api")
    project.run()
    prompt = project.show("api")["attempts"][0]["launch"]["prompt"]
    file = project.path / ".git/harness/artifacts" / prompt[:2] / prompt[2:]
    file.rename(file.with_name("Thumbs.db"))
    assert "harness forget" in project.harness("ledger", "check").out

    project.ok("forget", prompt)

    project.ok("ledger", "check")
