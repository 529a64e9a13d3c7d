"""Content that is held for unlanded work goes back to LFS."""

import os
import shutil
from pathlib import Path

from harness.system.git import large_files
from harness.system.git.repository import Repository


def test_held_content_is_put_back_though_another_task_releases_its_own_meanwhile(project, monkeypatch):
    repository, scandir = Repository.at(project.path), os.scandir
    project.edit({"landed/aaaa": "released", "open/bbbb": "held"}, held := repository.state / "lfs")

    def release_and_list(folder):
        if isinstance(folder, str | Path) and Path(folder) == held / "landed":
            shutil.rmtree(folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", release_and_list)

    large_files.put_back(repository)

    assert large_files.get_object_path(repository, "bbbb").read_text() == "held" and not (held / "landed").exists()
