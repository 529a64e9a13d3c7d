"""A small Python project whose check is the real pytest, with a report."""

import sys

import pytest

from tests.support.project import reports, write

PYTEST = f"{sys.executable} -B -m pytest -q -p no:cacheprovider --junitxml=$HARNESS_JUNIT"
CODE = "def add(a, b):\n    return a + b\n"
BROKEN = "def add(a, b):\n    return abs(a + b)\n"
HEAD = "import pytest\nimport calc\n"
SUM = "def test_sum():\n    assert calc.add(1, 2) == 3\n"
NEGATIVE = "def test_negative():\n    assert calc.add(-1, -2) == -3\n"
TESTS = "tests/test_calc.py"


def use_pytest(project, **fields):
    project.checks(PYTEST, **{"report": "$HARNESS_JUNIT", "select": PYTEST} | fields)


@pytest.fixture
def suite(project):
    project.commit({"calc.py": CODE, TESTS: HEAD + SUM + NEGATIVE})
    project.policy["workspace"] = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    project.policy["limits"] = project.policy.get("limits", {}) | {"repairs": 0}
    use_pytest(project)
    return project


def writes(files, **report):
    return "\n".join([*(write(path, text) for path, text in files.items()), *([reports(report)] if report else [])])


def fails_every(project, period, name="test_luck"):
    """A test that fails on the first of every so many runs, wherever they are made."""
    marks = project.root / f"runs-{name}"
    count = f"    with open('{marks}', 'a') as marks:\n        marks.write('x')\n        runs = marks.tell()\n"
    return f"def {name}():\n{count}    assert runs % {period} != 1, 'bad luck'\n"


def findings(project, task):
    return [each["text"] for each in project.show(task)["findings"]]


def list_runs(project):
    return [event["on"] for event in project.events("check.ran")]
