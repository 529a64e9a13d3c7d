"""A task carries files to its builder and its reviewer."""

import os

import pytest

from tests.cli.test_conventions import conforms
from tests.support.project import approves

READ = 'cat "$(dirname "$HARNESS_BRIEF")"/attachments/*/*'


def test_an_attached_file_outlasts_its_source_and_gc_loses_its_secret_and_stays_out_of_the_change(project):
    project.env["SHOP_TOKEN"] = "s3cr3t-0123456789abcdef"
    project.contain(workspace={"pass_env": ["SHOP_TOKEN"]})
    project.edit({"my crash.log": "boom s3cr3t-0123456789abcdef\n"}, project.root)
    project.script("fix", builds=f"{READ} > seen.txt", reviews=f"{READ} | grep boom\n" + approves())

    project.ok("add", "Fix", "--attach", project.root / "my crash.log")
    (project.root / "my crash.log").unlink()
    project.ok("gc", "--older-than", "0.001s")
    project.ok("run")

    assert project.on_target("seen.txt") == "boom [redacted SHOP_TOKEN]"
    assert project.git("diff", "--name-only", "main^", "main") == "seen.txt"
    assert all("my crash.log: " in project.prompts("fix", role)[0] for role in ("build", "review"))
    project.ok("ledger", "check")


def test_a_plan_attaches_files_of_its_folder_and_changes_when_they_do(project):
    project.edit({"logs/a.log": "one"}, project.root)
    project.add("fix", attach=["logs/a.log"])
    conforms({"task": [project.tasks["fix"]]}, "plan")

    assert project.plan("--dry-run")["would_load"]["added"] == project.plan()["added"] == ["fix"]
    assert project.plan()["unchanged"] == ["fix"]
    project.edit({"logs/a.log": "two"}, project.root)
    assert project.plan()["changed"] == ["fix"]
    project.ok("edit", "fix", "--priority", "2")
    project.ok("edit", "fix", env={"EDITOR": "true"})
    mistyping = f"sed -i.old -E 's/[0-9a-f]{{64}}/{'0' * 64}/'"
    project.refused("attachment.unknown", "edit", "fix", env={"EDITOR": mistyping}, code=2)
    assert project.ok("artifact", project.show("fix")["spec"]["attach"][0]["digest"]).out == "two"


def test_a_file_that_cannot_be_attached_adds_no_task(project):
    project.edit(
        {"big.log": "x" * (5 * 2**20 + 1), "plans/plan.toml": '[[task]]\nid = "a"\ntitle = "A"\nattach = "link"\n'}
    )
    (project.path / "plans/link").symlink_to(project.path / "README.md")
    os.mkfifo(project.path / "pipe")

    project.refused("attachment.too-large", "add", "Fix", "--attach", "big.log", code=2)
    project.refused("attachment.unreadable", "add", "Fix", "--attach", "pipe", code=2)
    project.refused("attachment.outside", "plan", "plans/plan.toml", code=2)
    project.add("fix", attach=[{"file": "a.log", "digest": "0" * 64}])
    project.refused("attachment.unknown", "plan", project.plan_file, code=2)

    assert project.states() == {}


@pytest.mark.parametrize(
    ("file", "error"),
    [(".git/config", "private"), ("link", "private"), ("local.ini", "private"), ("loop", "unreadable")],
)
def test_a_plan_cannot_attach_private_files(project, file, error):
    project.configure(workspace={"copy": ["local.ini"]})
    project.edit({".env": "x", "local.ini": "x", "plan.toml": f'[[task]]\nid = "a"\ntitle = "A"\nattach = "{file}"\n'})
    (project.path / "link").symlink_to(".env")
    (project.path / "loop").symlink_to("loop")

    project.refused(f"attachment.{error}", "plan", "plan.toml", code=2)
