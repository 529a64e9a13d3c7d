"""A clone whose policy says that the ledger is on PostgreSQL, and that has not been given its URL."""

import pytest


@pytest.mark.parametrize("options", [[], ["--no-checkout"]])
def test_it_says_what_is_missing_and_still_verifies(project, options):
    project.add("one")
    project.run()
    project.configure(ledger="postgresql")
    assert project.states() == {"one": "landed"}, "a ledger that has yet to be moved can still be read"
    project.git("clone", "-q", *options, project.path, clone := project.root / "clone")

    for words in (["status"], ["log"], ["add", "Two"], ["show", "one"], ["memory", "search", "x"], ["host", "list"]):
        assert "HARNESS_LEDGER is not set" in project.refused("ledger.elsewhere", *words, cwd=clone).err

    assert "1 landing verified" in project.ok("verify", cwd=clone).out
    assert not (clone / ".git/harness/ledger.db").exists()
