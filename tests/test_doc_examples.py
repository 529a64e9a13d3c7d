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

from harness.cli.parsing import build_app
from tests.support.dashboard import NOTES, asks
from tests.support.project import reports, write
from tests.support.suite import BROKEN, HEAD, NEGATIVE, TESTS, use_pytest

ROOT = Path(__file__).parents[1]
EXCUSED = {
    "installs or configures another program": r"^(make|pipx|sudo|tailscale|playwright) |^harness mcp install",
    "needs a forge": r"--issues|# tries the token",
    "needs PostgreSQL and a second machine": r"^harness host|HARNESS_LEDGER",
    "is, or talks to, a server that never ends": r"--watch|--follow|^harness serve|HARNESS_SERVE_TOKEN|\bapi /",
    "needs a paid model": r"--live",
    "needs a real agent and a terminal, which another test gives it": r"^harness session",
    "needs Chromium": r"^harness design study",
    "takes too long, and another test runs its like": r"^harness (demo|trial run smoke|trial reviewers --cases 20)",
}


def lines_in(text):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    return [line for line in map(str.strip, blocks.splitlines()) if line and not line.startswith("#")]


def is_excused(line):
    return any(re.search(pattern, line) for pattern in EXCUSED.values())


PAGES = {
    str(page.relative_to(ROOT)): text
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if lines_in(text := page.read_text())
}


class Reader:
    """Types a page's lines. `fills` has the real value for each word that stands for one, such as TOKEN."""

    def __init__(self, project, text):
        self.project, self.text, self.fills = project, text, {}
        self.left = [line for line in lines_in(text) if not is_excused(line)]

    def blocks(self, language):
        return re.findall(rf"```{language}\n(.*?)```", self.text, re.DOTALL)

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


def story(name):
    assert name in PAGES, f"{name} has no examples"
    return lambda function: STORIES.setdefault(name, function)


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
    """From the task `api`, which then waits on the preview branch. Returns its id in the inbox."""
    question = {"kind": "question", "text": "May I drop the old route?", "to": "owner"}
    project.add("api", builds=write("api.txt") + reports({"messages": [question]}))
    project.configure(land="branch", review={"approvals": 0})
    project.harness("run", project.plan_file)
    return next(item["id"] for item in project.status()["inbox"] if item["id"].startswith("message:"))


def an_artifact(project):
    return next(event["output"]["stdout"] for event in project.events() if event.get("output"))


@story("README.md")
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


@story("docs/tutorial/first-run.md")
def tutorial(project, page):
    """Starts from an empty folder, with the page's own agents, and compares the output that the page quotes."""
    project.git("config", "--global", "user.name", "Owner")
    project.git("config", "--global", "user.email", "owner@example.com")
    page.through("cd ~/greeter")
    scripted, project.path = project.policy, Path(project.env["HOME"], "greeter")
    page.through("harness init")

    def edit_policy(tables):
        policy = tomllib.loads((project.path / "harness.toml").read_text())
        project.edit({"harness.toml": tomlkit.dumps(policy | tables)})

    def shows(result, quoted):
        def steady(text):
            return re.sub(r"\b[0-9a-f]{8,}\b|[\d.]+s\b|\s", "", text)

        assert [line for line in quoted.splitlines() if steady(line) not in steady(result.out + result.err)] == []

    project.edit(dict(zip(("builder.sh", "reviewer.sh"), page.blocks("bash"), strict=True)))
    edit_policy(tomllib.loads(page.blocks("toml")[0]))
    first_run, question = page.blocks("text")
    shows(page.through("harness run"), first_run)
    page.through("harness run", code=1)
    shows(page.through("harness status"), question)
    page.through("harness run")
    assert project.states() == {"farewell": "landed", "readme": "landed"}

    # The last step is for Codex and Claude Code, whose place the scripted agents take.
    edit_policy({key: scripted[key] for key in ("roles", "agents", "sandbox")})


@story("docs/guides/plan-work.md")
def plan_work(project, page):
    project.edit({"plan.toml": page.blocks("toml")[0]})
    project.script("api", builds=write("shop/api.py"))
    can_draft(project, "csv-file")


@story("docs/guides/review-changes.md")
def review_changes(project, page):
    project.commit({"rules.py": "is_free = total == 0\n"})
    project.configure(protected=["api.txt"])
    project.add("api")
    project.run(code=1)


@story("docs/guides/share-knowledge.md")
def share_knowledge(project, page):
    project.commit({"src/rates.py": "CACHED = 3600\n"})
    project.edit({"notes.md": "Prices are in cents.\n", "first.md": page.blocks("markdown")[0]})
    project.ok("handoff", "save", "billing", "first.md")
    project.add("add-invoices", builds=[write("db/invoices.txt", "BAD"), write("db/invoices.txt")])
    landed(project, "restyle-footer")
    page.fills["l-1a2b3c4d"] = project.ok("lesson", "--json").json["lessons"][0]["lesson"]["id"]
    page.fills["message:m-1a2b3c4d"] = has_a_message(project)
    page.fills["build-1a2b3c4d"] = project.calls("api")[0].rpartition(".")[2]
    planned(project, "web")
    project.edit({"home/notes/shop/tax.md": "Tax is included.\n"}, project.root)
    project.ok("memory", "export", "../billing/harness-memory")


@story("docs/guides/troubleshoot.md")
def troubleshoot(project, page):
    landed(project, "api")
    page.fills["DIGEST"] = an_artifact(project)


@story("docs/guides/watch-an-agent.md")
def watch_an_agent(project, page):
    landed(project, "api")


@story("docs/guides/work-by-hand.md")
def work_by_hand(project, page):
    planned(project, "api")
    claim = page.through("harness claim").json
    page.fills["TOKEN"] = claim["claim"]
    project.edit({"api.txt": "by hand"}, claim["worktree"])
    page.through("harness submit")
    project.ok("reject", "api", "--why", "Try the other way")
    page.fills["TOKEN"] = project.ok("claim", "api", "--as", "me", "--json").json["claim"]
    project.branch("my-branch", {"api.txt": "elsewhere"})


@story("docs/guides/steer-and-take-over.md")
def steer_and_take_over(project, page):
    project.configure(protected=["api.txt"], review={"approvals": 0})
    project.add("api")
    project.run(code=1)


@story("docs/guides/check-a-web-app.md")
def check_a_web_app(project, page):
    landed(project, "api")
    page.fills["DIGEST"] = an_artifact(project)
    can_design(project)


@story("docs/guides/use-several-machines.md")
def use_several_machines(project, page):
    planned(project, "api")


@story("docs/guides/back-up.md")
def back_up(project, page):
    planned(project, "api")


@story("docs/guides/land-changes.md")
def land_changes(project, page):
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")
    project.commit({"theirs.txt": "A colleague's\n"})
    project.git("push", "-q", "-u", "origin", "main")
    project.git("reset", "-q", "--hard", "main~1")
    landed(project, "refunds")
    page.through("git push")
    project.configure(land="branch")
    planned(project, "api", "docs")
    page.through("harness run", code=1)
    page.through("harness promote")
    project.configure(land="direct")
    project.script("api", builds=write("api.txt", "repaired"))
    project.run(code=1)
    project.ok("approve", "api")
    project.run()


@story("docs/guides/know-the-tests.md")
def know_the_tests(project, page):
    project.commit({"calc.py": BROKEN, TESTS: HEAD + NEGATIVE})
    use_pytest(project)
    project.add("a")
    project.run(code=1)


@story("docs/guides/use-pull-requests.md")
def use_pull_requests(project, page):
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")


@story("docs/guides/verify-receipts.md")
def verify_receipts(project, page):
    landed(project, "api")
    project.git("tag", "v1.0", "main^")
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")
    project.git("push", "-q", "origin", "refs/notes/harness")


@story("docs/guides/run-a-trial.md")
def run_a_trial(project, page):
    project.git("tag", "v1.0")
    project.commit(
        {"vat.py": "RATE = 20\n", "test_vat.py": "import vat\n\n\ndef test_rate():\n    assert vat.RATE\n"}, "Add VAT"
    )
    project.edit(
        {"plan.toml": '[[task]]\nid = "api"\ntitle = "Serve"\n', "../hidden-tests/test_api.py": "import api\n"}
    )


def has_a_backlog(project):
    project.env["EDITOR"] = "true"
    project.add("search", after=["db"])
    planned(project, "db", "export")


@story("docs/guides/manage-the-board.md")
def manage_the_board(project, page):
    has_a_backlog(project)


@story("docs/reference/commands.md")
def commands(project, page):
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
    page.only("answer", "cancel", "retry", "steer", "run --dry-run", "claim", "release", "message send", "context")
    project.script("api", builds=write("api.txt"))
    project.branch("my-branch", {"api.txt": "by hand"})
    page.only("submit", "diff", "try", "reject", "take")
    project.ok("release", "api")
    assert project.harness("run").code == 1
    page.fills["3f9c2ab41d"] = project.task("api")["candidate"]
    page.only("approve")
    assert project.harness("run").code == 1
    page.only("promote", "receipt", "verify", "undo")

    page.fills["3f9c2ab41d"] = an_artifact(project)
    page.only("artifact", "forget")

    has_a_backlog(project)
    page.only("run search", code=1)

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
    project.checks("true", report="$HARNESS_JUNIT")
    page.only("tests")
    project.checks("true")


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if not all(map(is_excused, lines_in(text)))])
def test_a_pages_examples_run(project, name):
    page = Reader(project, PAGES[name])

    if name in STORIES:
        STORIES[name](project, page)
    page.finish()


def test_a_line_that_is_excused_still_parses_and_no_excuse_is_idle():
    app, lines = build_app(), [line for text in PAGES.values() for line in lines_in(text)]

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
        Reader(new_repository, f"```sh\n{line}\n```").finish()
