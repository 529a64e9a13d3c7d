"""A power cut while a landing updates the owner's checkout."""

import os
import signal

import pytest

from tests.support.binaries import need_ps
from tests.support.project import write


@pytest.fixture
def cut_off(project):
    """Git has written a.txt and deleted gone.txt, and is about to write z.slow, when everything dies."""
    pause, group, smudge = project.pause(), project.root / "group", project.root / "smudge"
    need_ps()
    smudge.write_text(f"if grep -qs new {project.path}/a.txt; then ps -o pgid= $$ > {group}\n{pause.script}fi\ncat")
    old = {"a.txt": "old\n", "b.txt": "old\nand more\n", "gone.txt": "old\n"}
    project.commit({".gitattributes": "*.slow filter=slow\n"} | old)
    project.git("config", "filter.slow.smudge", f"sh {smudge}")
    files = "".join(write(name, "all of the new text") for name in ("a.txt", "b.txt", "new/c.txt", "z.slow"))
    project.add("api", builds=files + "rm gone.txt")
    run = project.start_run()
    pause.reached()
    run.signal(signal.SIGKILL)
    os.killpg(int(group.read_text()), signal.SIGKILL)
    run.finish()
    project.edit({"a.txt": "all of", "new/c.txt": ""})  # As far as they had reached the disk.
    return project


def test_the_next_run_puts_the_files_back_removes_its_own_locks_and_lands(cut_off):
    cut_off.edit({"README.md": "my edit\n"})

    cut_off.run()

    assert cut_off.git("status", "--porcelain") == "M README.md"
    assert (cut_off.path / "a.txt").read_text() == "all of the new text\n"
    assert list(cut_off.path.glob(".git/*.lock")) == []


def test_a_file_that_the_owner_may_have_shortened_is_kept_and_named_once(cut_off):
    said = cut_off.run()

    [kept] = cut_off.path.glob(".git/harness/set-aside/*/a.txt")
    assert kept.read_text() == "all of" and str(kept.parent) in said.out + said.err
    [item] = cut_off.status()["inbox"]
    assert "a.txt" in item["reason"] and "b.txt" not in item["reason"]
    cut_off.ok(*item["next"].split()[1:])
    cut_off.run()
    assert cut_off.status()["inbox"] == [] and kept.exists()


@pytest.mark.parametrize("edit", ["my edit\n", "old\n"])
def test_a_file_that_the_owner_has_edited_since_is_left_alone(cut_off, edit):
    cut_off.edit({"b.txt": edit})

    cut_off.run(code=1)

    assert cut_off.git("status", "--porcelain") == "M b.txt"
    assert (cut_off.path / "b.txt").read_text() == edit
    assert "in the way: b.txt;" in cut_off.task("api")["reason"]
