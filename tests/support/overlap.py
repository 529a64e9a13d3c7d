"""Tasks that each add a line at the end of one file, so that any two conflict when built side by side."""

import pytest

from tests.support.project import approves, eventually, rejects

LIST = "list.txt"


def appends(line, path=LIST):
    """A builder that never errs. It starts from its base's version of the file, which settles any conflict."""
    base = """$(grep -o '"base": *"[0-9a-f]*"' "$HARNESS_BRIEF" | head -1 | cut -d'"' -f4)"""
    return f"git show {base}:{path} > {path}; echo {line} >> {path}\n"


@pytest.fixture
def board(project):
    project.commit({LIST: "start\n"})
    project.configure(workers=4)
    return project


def add(project, id, before="", **fields):
    project.add(id, **{"builds": before + appends(id), "brief": f"Add a line to {LIST}."} | fields)


def lines(project, branch="main"):
    return "".join(project.on_target(LIST, branch).split()[1:])


def count_runs(project, role="build"):
    return {id: len(project.calls(id, role)) for id in project.tasks}


def wait_for_all(project, count):
    """A script that goes on once that many tasks have reached it."""
    marks = f"{project.scripts}/reached"
    return f"touch {marks}-$HARNESS_TASK; until [ $(ls {marks}-* | wc -l) -ge {count} ]; do sleep 0.02; done\n"


def stack_b_on_a(board, *, is_rejected=False, a=None, **fields):
    """Return a run in which b is approved on top of a, whose first review waits, and that pause."""
    review, verdict = board.pause(), rejects() if is_rejected else approves()
    scripts = {"builds": [appends("a"), appends("A")], "reviews": [review.script + verdict, approves()]}
    add(board, "a", **scripts | (a or {}))
    add(board, "b", **fields)
    run = board.start_run()
    review.reached()
    eventually(lambda: board.state("b") == "queued")
    return run, review
