"""Runs each line of the docs' `sh` examples, as it is written, on a repository with scripted agents.

A page's lines run in order, and each must exit 0. A page that assumes something, such as a task called `api`, has a
story here that provides it. A line that is not run must be in EXCUSED.
"""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import tomlkit
import yaml

from harness.cli.main import build_app
from tests.support.dashboard import NOTES, asks
from tests.support.project import reports, write

ROOT = Path(__file__).parents[1]
EXCUSED = {
    "installs or configures another program": r"^(make|pipx|sudo|tailscale|playwright) |^harness mcp install",
    "needs a forge": r"--issues|# tries the token",
    "needs PostgreSQL and a second machine": r"^harness host|HARNESS_LEDGER",
    "is, or talks to, a server that never ends": r"--watch|^harness serve|HARNESS_SERVE_TOKEN|\bapi /",
    "needs a paid model": r"--live",
    "needs Chromium": r"^harness design study",
    "takes too long, and another test runs its like": r"^harness (demo|trial run smoke|trial reviewers --cases 20)",
}


def lines_in(text):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    return [line for line in map(str.strip, blocks.splitlines()) if line and not line.startswith("#")]


def is_excused(line):
    return any(re.search(pattern, line) for pattern in EXCUSED.values())


PAGES = {
    page.stem: lines
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if (lines := lines_in(page.read_text()))
}


class Reader:
    """Types a page's lines. `fills` has the real value for each word that stands for one, such as TOKEN."""

    def __init__(self, project, lines):
        self.project, self.left, self.fills = project, [line for line in lines if not is_excused(line)], {}

    def until(self, start):
        assert any(line.startswith(start) for line in self.left), f"no example starts with {start}"
        while not self.left[0].startswith(start):
            self._type(self.left.pop(0))

    def through(self, start, code=0):
        self.until(start)
        return self._type(self.left.pop(0), code)

    def only(self, *starts, code=0):
        """Out of turn, for a page whose examples are not one sequence."""
        for start in starts:
            line = next(line for line in self.left if line.startswith(f"harness {start}"))
            self.left.remove(line)
            self._type(line, code)

    def finish(self):
        while self.left:
            self._type(self.left.pop(0))

    def _type(self, line, code=0):
        project = self.project
        for word, value in self.fills.items():
            line = line.replace(word, value)
        if not line.startswith("harness "):
            shell = ["bash", "-e", "-o", "pipefail", "-c", line]
            done = subprocess.run(shell, cwd=project.path, env=project.env, capture_output=True, text=True)
            assert done.returncode == code, f"{line}\n{done.stderr}"
            return None
        words, file = words_of(line)
        result = project.harness(*(re.sub("^~", project.env["HOME"], word) for word in words))
        assert result.code == code and "error[" not in result.err, f"{line}\n{result}"
        if file:
            project.edit({file: result.out})
        return result


def words_of(line):
    """Of a `harness` line, with the file that it is redirected to. Starting it through a shell would cost too much."""
    words = shlex.split(line, comments=True)[1:]
    words, file = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    assert not {"|", "&&", "||", ";", ">", "<"} & set(words), f"give each command a line of its own: {line}"
    return words, file


STORIES = {}


def story(function):
    """For the page that it is named after."""
    name = next(name for name in PAGES if name.lower().replace("-", "_") == function.__name__)
    STORIES[name] = function
    return function


def planned(project, *ids):
    for id in ids:
        project.add(id)
    project.plan()


def landed(project, *ids):
    project.configure(review={"approvals": 0})
    planned(project, *ids)
    project.run()


def can_draft(project, *tasks, **more):
    draft = {"obligations": [{"id": "csv", "text": "Export", "quote": "Export orders"}], "missing": [], **more}
    draft["tasks"] = [{"id": id, "title": f"Do {id}", "covers": ["csv"]} for id in tasks]
    (project.scripts / "plan").write_text(reports(draft))
    project.edit({"REQUEST.md": "Export orders.\n"})


def can_design(project):
    light = tomllib.loads((NOTES / "design.toml").read_text())
    dark = {"palette": {"background": "#10131c", "text": "#fff", "accent": "#ffb000"}, "density": "compact"}
    (project.scripts / "design").write_text(reports({"concepts": [light, light | dark]}))


def has_a_message(project):
    """From the task `api`, for the owner. Returns its id in the inbox."""
    question = {"kind": "question", "text": "May I drop the old route?", "to": "owner"}
    project.add("api", builds=write("api.txt") + reports({"messages": [question]}))
    project.configure(review={"approvals": 0})
    project.harness("run", project.plan_file)
    return next(item["id"] for item in project.status()["inbox"] if item["id"].startswith("message:"))


def an_artifact(project):
    return next(event["output"]["stdout"] for event in project.events() if event.get("output"))


@story
def readme(project, page):
    """`init` finds no vendor's agent here, so the scripted ones are this user's own."""
    (project.home / "settings.toml").write_text(
        tomlkit.dumps({key: project.policy[key] for key in ("roles", "agents")})
    )
    project.git("rm", "-q", "harness.toml")
    project.edit({"Makefile": "test:\n\ttrue\n"})
    project.git("add", "--all")
    project.git("commit", "-q", "--amend", "-m", "Begin")
    Path(project.env["HOME"], "your-project").symlink_to(project.path)


@story
def agents(project, page):
    planned(project, "api")
    claim = page.through("harness claim").json
    page.fills["TOKEN"] = claim["claim"]
    project.edit({"api.txt": "by hand"}, claim["worktree"])
    page.through("harness submit")
    project.ok("reject", "api", "--why", "Try the other way")
    page.fills["TOKEN"] = project.ok("claim", "api", "--as", "me", "--json").json["claim"]
    project.branch("my-branch", {"api.txt": "elsewhere"})


@story
def browser(project, page):
    landed(project, "api")
    page.fills["DIGEST"] = an_artifact(project)


@story
def cluster(project, page):
    planned(project, "api")


@story
def context(project, page):
    project.queue(api={"api.txt": "x"})
    page.fills["build-1a2b3c4d"] = project.calls("api")[0].rpartition(".")[2]
    project.edit({"notes.md": "Prices are in cents.\n"})


@story
def data(project, page):
    planned(project, "api")


@story
def design(project, page):
    can_design(project)


@story
def handoffs(project, page):
    written = re.search(r"```markdown\n(.*?)```", (ROOT / "docs/handoffs.md").read_text(), re.DOTALL)[1]
    project.edit({"first.md": written})
    project.ok("handoff", "save", "billing", "first.md")
    page.fills["message:m-1a2b3c4d"] = has_a_message(project)
    planned(project, "web")


@story
def landing(project, page):
    project.configure(land="branch", review={"approvals": 0})
    planned(project, "api", "docs")
    page.through("harness run", code=1)
    page.through("harness promote")
    project.configure(land="direct")
    project.script("api", builds=write("api.txt", "repaired"))
    project.run(code=1)
    project.ok("approve", "api")
    project.run()


@story
def lessons(project, page):
    project.add("add-invoices", builds=[write("db/invoices.txt", "BAD"), write("db/invoices.txt")])
    landed(project, "restyle-footer")
    page.fills["l-1a2b3c4d"] = project.ok("lesson", "--json").json["lessons"][0]["lesson"]["id"]


@story
def memory(project, page):
    project.commit({"src/rates.py": "CACHED = 3600\n"})
    project.edit({"home/notes/shop/tax.md": "Tax is included.\n"}, project.root)
    project.ok("memory", "export", "../billing/harness-memory")


@story
def plan(project, page):
    can_draft(project, "api")


@story
def pull_requests(project, page):
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")


@story
def receipts(project, page):
    landed(project, "api")
    project.git("tag", "v1.0", "main^")
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")
    project.git("push", "-q", "origin", "refs/notes/harness")


@story
def review(project, page):
    project.commit({"rules.py": "is_free = total == 0\n"})


@story
def trials(project, page):
    project.git("tag", "v1.0")
    project.commit({"vat.py": "RATE = 20\n", "test_vat.py": "import vat\n"}, "Add VAT")
    project.edit(
        {"plan.toml": '[[task]]\nid = "api"\ntitle = "Serve"\n', "../hidden-tests/test_api.py": "import api\n"}
    )


@story
def command_reference(project, page):
    """Each command's example stands alone, so this takes one task through every state that they need."""
    rules = {"land": "branch", "protected": ["api.txt"], "review": {"approvals": 0}}
    project.edit({"harness.toml": tomlkit.dumps(project.policy | rules)})
    project.git("commit", "-qa", "--amend", "--no-edit")
    wish = {"id": "offline", "text": "It works offline"}
    project.edit({"TODO.md": "- [x] Begin\n", "plan.yaml": yaml.safe_dump({"obligation": [wish]})})
    can_draft(project, "api", "docs")
    page.only("init", "plan TODO.md", "plan plan.yaml", "defer", "plan --from")

    project.script("api", builds=asks("Which time zone?"))
    page.only("run plan.toml", code=1)
    page.only("answer", "cancel", "retry", "run --dry-run", "claim", "release", "message send", "context")
    project.script("api", builds=write("api.txt"))
    project.branch("my-branch", {"api.txt": "by hand"})
    page.only("submit", "diff", "reject")
    assert project.harness("run").code == 1
    page.fills["3f9c2ab41d"] = project.task("api")["candidate"]
    page.only("approve")
    assert project.harness("run").code == 1
    page.only("promote", "receipt", "verify", "undo")

    page.fills["3f9c2ab41d"] = an_artifact(project)
    page.only("artifact", "forget")

    project.add("shop")
    project.add("report")
    for version in ("1.0.0", "1.1.0"):
        terms = {"version": version, "producer": "shop", "consumers": "report", "check": "true"}
        project.contracts["orders"] = {"id": "orders", **terms}
        project.plan()
    page.fills["3f9c2ab41d"] = project.ok("contract", "show", "orders", "--json").json["digest"]

    can_design(project)
    page.only("design propose")
    page.fills["ITEM"] = next(item["id"] for item in project.status()["inbox"] if "design" in item["id"])
    page.only("dismiss")


@pytest.mark.parametrize("name", [name for name, lines in PAGES.items() if not all(map(is_excused, lines))])
def test_a_pages_examples_run(project, name):
    page = Reader(project, PAGES[name])

    if name in STORIES:
        STORIES[name](project, page)
    page.finish()


def test_a_line_that_is_excused_still_parses_and_no_excuse_is_idle():
    app, lines = build_app(), [line for lines in PAGES.values() for line in lines]

    assert len(lines) > 100
    assert [why for why, pattern in EXCUSED.items() if not any(re.search(pattern, line) for line in lines)] == []
    for line in filter(is_excused, lines):
        assert subprocess.run(["bash", "-n", "-c", line]).returncode == 0, line
        if line.startswith("harness "):
            command, _, _ = app.parse_args(words_of(line)[0], exit_on_error=False)
            assert command.__module__.startswith("harness.cli.commands."), line


@pytest.mark.parametrize("line", ["harness show nobody", "harness status --colour", "git log nowhere"])
def test_a_wrong_example_is_noticed(new_repository, line):
    with pytest.raises(AssertionError, match=line):
        Reader(new_repository, lines_in(f"```sh\n{line}\n```")).finish()
