"""Which files make up a reviewer's program."""

import json

import pytest

from harness.model.config.policy import Agent, Policy, Roles
from harness.model.gate.programs import Entry
from harness.model.gate.protection import find_protection

PYTHON = "import os\nimport shared\n"
MAKEFILE = "SCRIPT = tools/review.sh\ntest:\n\tsh src/test.sh\nreview: ready\n\t@sh $(SCRIPT)\nready:\n\ttrue\n"
TARGET = {
    "Makefile": f"{MAKEFILE}outer:\n\t$(MAKE) review\n",
    "package.json": json.dumps({"scripts": {"review": "sh tools/review.sh", "test": "sh src/test.sh"}}),
    "review.py": PYTHON,
    "shared.py": "",
    "src/test.sh": "true",
    "tools/review.py": PYTHON,
    "tools/review.sh": """printf %s '{"verdict": "approve"}' > "$HARNESS_REPORT"\n""",
    "wrapper.sh": 'cat src/test.sh\ntimeout 600 env A=1  sh "$(dirname "$0")/tools/review.sh"\n',
}


def look_up(path):
    if path in TARGET:
        return Entry("file", TARGET[path])
    return Entry("folder") if any(file.startswith(f"{path}/") for file in TARGET) else None


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("python -m tools.review", ["tools/review.py", "tools/__init__.py", "shared.py", "json.py"]),
        (["python", "review.py"], ["review.py", "shared.py"]),
        ("sh ./tools/review.sh 'Read it, and run src'", ["tools/review.sh", "tools/lib/more.sh"]),
        ("python -um tools.review", ["tools/review.py"]),
        ("python -c 'import tools.review'", ["tools/review.py"]),
        ("sh wrapper.sh", ["tools/review.sh"]),
        ("make -s outer", ["tools/review.sh"]),
        ("cd tools && sh review.sh", ["tools/review.sh"]),
        ("make -s review", ["Makefile", "GNUmakefile", "tools/review.sh"]),
        ("npm run review", ["package.json", "tools/review.sh"]),
    ],
)
def test_what_a_reviewers_command_runs_is_protected_and_what_it_only_reads_is_not(command, paths):
    policy = Policy(check=(), roles=Roles(review=("reviewer",)), agents={"reviewer": Agent(command=command)})
    changed = [*paths, "src/test.sh", "app.py"]

    protection = find_protection(policy, look_up, ["/repo"])

    assert list(protection.protected(changed)) == protection.find_program_changes("reviewer", changed) == paths
