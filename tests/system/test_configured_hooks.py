"""From 2.54, git also runs hooks that are defined in its config."""

import pytest

from tests.system.test_real_repositories import with_a_recent_git


def test_hooks_in_config_are_not_run(project):
    with_a_recent_git(project)
    ran, remote = project.root / "ran", project.root / "origin.git"
    project.git("init", "-q", "--bare", "-b", "main", remote)
    project.git("remote", "add", "origin", remote)
    project.configure(remote="origin")
    project.git("push", "-q", "origin", "main")
    project.git("config", "hook.lint.command", f"touch {ran}; false")
    for event in ("pre-push", "reference-transaction", "post-checkout", "post-merge", "post-index-change"):
        project.git("config", "--add", "hook.lint.event", event)
    if "lint" not in project.git("hook", "list", "pre-push", check=False):
        pytest.skip("this git has no hooks in config")
    project.add("a")

    project.run()

    assert project.git("show", "main:a.txt", cwd=remote) == "a" == project.on_target("a.txt") and not ran.exists()
