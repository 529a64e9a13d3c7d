"""A disk that fills is named, costs no task anything, and is waited out."""

import os

import pytest

from tests.support.disks import fills, small_disk
from tests.support.project import approves, eventually, write

SPENDING = ("failure.counted", "findings.raised", "task.asked", "task.held")


@pytest.mark.parametrize(
    ("disk", "stage"), [("home", "build"), ("home", "check"), ("home", "review"), ("path", "review"), ("root", "check")]
)
def test_a_full_disk_is_named_spends_nothing_and_work_goes_on_when_there_is_room(project, disk, stage):
    folder = getattr(project, disk) / "both" if disk == "root" else getattr(project, disk)
    filler = folder / ("filler" if disk != "path" else ".git/filler")
    if disk == "root":
        folder.mkdir()
        project.path, project.home = (each.rename(folder / each.name) for each in (project.path, project.home))
        project.env["HARNESS_HOME"] = str(project.home)
    fill = f"if mkdir {project.root}/filled 2>/dev/null; then {fills(filler)} seq 100000; fi\n"
    scripts = {"build": write("api.txt"), "check": "true", "review": approves()}
    scripts[stage] = fill + scripts[stage]
    (project.root / "check").write_text(scripts["check"])
    project.checks(f"sh {project.root}/check")
    project.add("api", builds=scripts["build"], reviews=scripts["review"])
    with small_disk(folder):
        run = project.start_run()

        eventually(lambda: "is full" in run.err or not run.is_running)
        assert run.is_running and f"the disk that holds {folder}" in run.err, run.err
        filler.unlink()

        assert (result := run.finish()).code == 0, result
        assert [event for event in project.events() if event["type"] in SPENDING] == []
        assert project.status()["inbox"] == []


def be_brief():
    from harness.scheduler import disks

    disks._LONGEST_WAIT = 0.3


def test_a_run_that_gets_no_room_ends_and_the_next_carries_on(project):
    filler = project.home / "filler"
    fill = f"if mkdir {project.root}/filled 2>/dev/null; then {fills(filler)} seq 100000; fi\n"
    project.add("api", reviews=fill + approves())
    with small_disk(project.home):
        assert "error[disk.full]" in project.run(code=1, first=be_brief).err
        assert [item["id"] for item in project.status()["inbox"]] == ["disk"]
        filler.unlink()

        project.run()

        assert [event for event in project.events() if event["type"] in SPENDING] == []


@pytest.mark.parametrize(
    "check",
    [
        "python -c \"import tempfile, os; f = tempfile.TemporaryFile(dir='.'); "
        "os.write(f.fileno(), bytes(8000000)) == 8000000 or [print('x' * 999999), exit(1)]\"",
        'said=$(head -c 8000000 /dev/zero 2>&1 > out.bin); r=$?; rm out.bin; echo "$said"; exit $r',
    ],
    ids=["the runner cannot write", "only the check cannot"],
)
def test_a_check_that_fills_the_disk_and_frees_it_again_waits_for_more_room(project, check):
    project.checks(f"echo >> {project.root}/runs; {check}")
    project.add("api")
    with small_disk(project.home):
        (filler := project.home / "filler").write_bytes(b"x" * 15 * 2**20)
        run = project.start_run()

        eventually(lambda: "is full" in run.err or not run.is_running)
        assert run.is_running and f"the disk that holds {project.home}" in run.err, run.err
        assert len((project.root / "runs").read_text()) <= 2
        filler.unlink()

        assert (result := run.finish()).code == 0 and "Traceback" not in result.out + result.err, result
        assert [event for event in project.events() if event["type"] in SPENDING] == []


def test_room_that_is_made_just_as_a_check_fails_for_want_of_it_is_used(project):
    runs, filler = project.root / "runs", project.home / "filler"
    fill = 'said=$(head -c 8000000 /dev/zero 2>&1 > out.bin); r=$?; rm out.bin; echo "$said"'
    project.checks(f"echo >> {runs}; {fill}; [ $(wc -l < {runs}) = 2 ] && rm {filler}; exit $r")
    project.add("api")
    with small_disk(project.home):
        filler.write_bytes(b"x" * 15 * 2**20)

        project.run(first=be_brief)

        assert project.state("api") == "landed"


def test_a_landing_that_does_not_fit_leaves_the_checkout_as_it_was(project):
    project.commit({"a.txt": "old\n", "gone.txt": "old\n", "mine.txt": "old\n"})
    change = (
        write("a.txt", "new") + "rm gone.txt; mkdir deep; (head -c 1 /dev/zero; yes) | head -c 6000000 > deep/large"
    )
    project.add("large", builds=change)
    project.edit({"mine.txt": "my edit\n"})
    with small_disk(project.path, 12):
        (filler := project.path / ".git/filler").write_bytes(b"x" * 7 * 2**20)

        project.run(code=1)

        assert project.git("status", "--porcelain") == "M mine.txt"
        assert not (project.path / "deep").exists()
        assert "too little room" in project.task("large")["reason"]
        filler.unlink()
        project.run()
        assert project.git("status", "--porcelain") == "M mine.txt"
        assert (project.path / "deep/large").stat().st_size == 6000000


def test_an_artifact_that_does_not_fit_leaves_no_file_behind(project):
    project.checks("yes | head -c 6000000")
    project.add("api")
    with small_disk(project.path, 5):
        result = project.run(code=1)

        assert list(project.path.rglob(".writing-*")) == []
        assert "No space left on device: " in result.out


def test_gc_removes_what_a_killed_writer_left_and_spares_a_write_in_progress(project):
    project.ok("add", "One")
    project.edit({"ab/.writing-old": "x", "ab/.writing-new": "x"}, folder := project.path / ".git/harness/artifacts")
    os.utime(folder / "ab/.writing-old", (0, 0))

    project.ok("gc")

    assert [file.name for file in folder.rglob(".writing-*")] == [".writing-new"]
