"""A power cut while a landing updates the owner's checkout."""

import os
import signal

import pytest

from tests.support.project import write


@pytest.fixture
def cut_off(project):
    """Git has written a.txt and deleted gone.txt, and is about to write z.slow, when everything dies."""
    pause, group, smudge = project.pause(), project.root / "group", project.root / "smudge"
    smudge.write_text(f'if [ "$PWD" = {project.path} ]; then ps -o pgid= $$ > {group}\n{pause.script}fi\ncat')
    project.commit({".gitattributes": "*.slow filter=slow\n", "a.txt": "old\n", "b.txt": "old\n", "gone.txt": "old\n"})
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


def test_a_file_that_the_owner_has_edited_since_is_left_alone(cut_off):
    cut_off.edit({"b.txt": "my edit\n"})

    cut_off.run(code=1)

    assert cut_off.git("status", "--porcelain") == "M b.txt"
    assert (cut_off.path / "b.txt").read_text() == "my edit\n"
    assert "in the way: b.txt;" in cut_off.task("api")["reason"]
