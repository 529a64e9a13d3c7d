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


def protect(command, files=TARGET):
    def look_up(path):
        if path in files:
            return Entry("file", files[path])
        return Entry("folder") if any(file.startswith(f"{path}/") for file in files) else None

    policy = Policy(check=(), roles=Roles(review=("reviewer",)), agents={"reviewer": Agent(command=command)})
    return find_protection(policy, look_up, ["/repo"])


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
    changed = [*paths, "src/test.sh", "app.py"]

    protection = protect(command)

    assert list(protection.protected(changed)) == protection.find_program_changes("reviewer", changed) == paths


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("make review", "review:\n\ttrue\n# Now judge.\n\tsh tools/review.sh\n"),
        ("make review", "review:\nifdef CI\n\ttrue\nelse\n\tsh tools/review.sh\nendif\n"),
        ("make review", "include more.mk\nreview: judge\n"),
        ("make review", "include more.mk\nreview:\n\tsh $(SCRIPT)\n"),
        ("make review", "RUN = sh tools/review.sh\nRUN += -v\nreview: ; $(RUN)\n"),
        ("make review", "STAMP = .done\nreview: | $(STAMP)\n$(STAMP):\n\t$(Q)tools/review.sh\n"),
        ("make review", "review: tools/review.sh ## Judge; then stop\n\tsh $<\n"),
        ("make review", "S = tools/review.sh\nifdef CI\n  S = ci.sh\nendif\nreview:\n\tsh $(S)\n"),
        ("make review", "ifdef CI\nD ?= ci\nelse\nD ?= tools\nendif\nreview:\n\tsh $(D)/review.sh\n"),
        ("make review", "S := tools/review.sh\nS := $(S) -v\nreview:\n\tsh $(S)\n"),
        ("make review", "review: S = tools/review.sh\nreview:\n\tsh $(S)\n"),
        ("just review", 'S := "tools/review.sh"\nreview mode="x":\n    sh {{S}}\nother:\n    S=ci.sh ./x\n'),
        ("make", ".DEFAULT_GOAL := review\nreview:\n\tsh $(CURDIR)/tools/$@.sh\n"),
        ("just review", 'dir := "tools"\nreview: judge\n\n@judge:\n  true\n\n  A=1 sh {{ dir }}/review.sh\n'),
    ],
)
def test_a_reviewers_script_is_protected_however_its_rule_is_written(command, rules):
    rules = f"test:\n\tsh src/test.sh\n{rules}"
    more = "SCRIPT = tools/review.sh\nother:\njudge:\n\tsh tools/review.sh\n"

    protection = protect(command, TARGET | {"Makefile": rules, "justfile": rules, "more.mk": more})

    assert protection.protected(["tools/review.sh", "src/test.sh"]) == ("tools/review.sh",)
