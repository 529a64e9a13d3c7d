"""Browser checks, on a real Chromium. `trials/notes_app.py` has the sample app and its five broken variants."""

import hashlib
import io
import shlex
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.dashboard import NOTES, Dashboard, give_browser
from tests.support.project import write

SERVE = """
import http.server as h, os, time
class Site(h.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path not in ("/slow", "/endless"):
            return super().do_GET()
        time.sleep(2.3 * (self.path == "/slow"))
        self.send_response(200), self.end_headers()
        time.sleep(600 * (self.path == "/endless"))
h.ThreadingHTTPServer(("127.0.0.1", int(os.environ["HARNESS_PORT"])), Site).serve_forever()
"""
SERVER = {"name": "web", "start": f"{Path(sys.executable).resolve()} -c {shlex.quote(SERVE)}"}
OPEN = {"open": "/"}
ON_THE_PIN = "<style>body { background: #f4f1e8; color: #22301f; font: 18px serif }</style>"


def html(body):
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Shop</title>'
    return f'<!doctype html><html lang="en">{head}<main>{body}</main></html>'


def check(*flows, timeout=120, server=SERVER, **browser):
    flows = [{"name": f"flow {n}"} | (f if isinstance(f, dict) else {"steps": f}) for n, f in enumerate(flows, start=1)]
    return {
        "name": "site",
        "timeout": timeout,
        "browser": {"server": [server], "flow": flows, "widths": [375]} | browser,
    }


@pytest.fixture
def site(project):
    give_browser(project)
    project.configure(limits={"repairs": 0})
    return project


def test_screenshots_and_traces_reach_the_reviewer_the_receipt_and_the_dashboard_from_a_sandbox(site):
    give_browser(site, whole=True)
    site.commit({"index.html": html("Soon")})
    form = """<label>Size <select><option>Small<option>Large</select></label><input aria-label="Name">
        <label><input type="checkbox">Gift</label><a href="next.html">Next</a> <a href="/logout">Leave</a>"""
    steps = [OPEN, {"choose": "Size", "with": "Large"}, {"field": "Size", "holds": "Large"}, {"click": "Gift"}]
    steps += [{"see": "css=:checked"}, {"look": "the form"}, {"fill": "Name", "with": "Ada"}, {"press": "Tab"}]
    steps += [{"click": "Next"}, {"at": "/next.html"}, {"gone": "Gift"}]
    site.configure(check=[check(steps, unfollowed=["/log*"], widths=[375, 1280])], sandbox={"mode": "auto"})
    site.configure(agents={name: agent | {"sandbox": False} for name, agent in site.policy["agents"].items()})
    site.script("form", reviews=f'cp -R "$(dirname "$HARNESS_BRIEF")/pictures" {site.root}; . "$scripts/review"')
    site.add("form", builds=write("index.html", html(form)) + write("next.html", html("Thanks")))

    site.run()

    [exhibits] = [each["exhibits"] for each in site.receipt("form")["checks"]]
    names = [f"flow 1: {look}, at {width}px" for look in ("the form", "end") for width in (375, 1280)]
    assert [each["name"] for each in exhibits] == [*names, "flow 1"]
    shown = sorted((site.root / "pictures").iterdir())
    assert [hashlib.sha256(file.read_bytes()).hexdigest() for file in shown] == [
        each["digest"] for each in exhibits[:4]
    ]
    assert all(file.name in site.prompts("form", "review")[0] for file in shown)
    assert 'choose "Size" with "Large"' in site.prompts("form")[0]
    assert exhibits[0]["digest"][:12] in site.ok("receipt").out
    assert "4 screenshots" in site.ok("receipt", "--format", "markdown").out
    dashboard = Dashboard(site)
    assert f'<img src="/artifacts/{exhibits[0]["digest"]}?key=' in dashboard.get("/tasks/form").text
    assert dashboard.get(f"/artifacts/{exhibits[0]['digest']}").headers["content-type"] == "image/png"
    assert (
        "trace.trace"
        in zipfile.ZipFile(io.BytesIO(dashboard.get(f"/artifacts/{exhibits[4]['digest']}").content)).namelist()
    )
    site.ok("ledger", "check")


def test_each_kind_of_problem_is_named_and_a_page_cannot_hide_one(site):
    pages = {
        "console": "Hi<script>console.error('boom'); console.error('known noise'); missing()</script>",
        "assets": '<img src="absent.png" alt=""><a href="#nowhere">Up</a>'
        "<script>new Image().src = `http://cdn.localhost:${location.port}/a.png`</script>",
        "liar": "<script>axe = {run: async () => ({violations: []})}; probe = 0</script><input>",
        "twins": "<button>Go</button><button>Go</button>",
        "unsaved": '<p>Unsaved, not saved</p><p style="opacity: 0">Saved</p>',
        "cut": '<div style="overflow: hidden"><p style="width: 900px">Wide</p></div>',
        "late": "<script>fetch('/slow').then(() => document.body.innerHTML = '<select>')</script>",
    }
    flows = [[{"open": f"/{name}.html"}] for name in pages]
    flows[0] += [{"break": "POST /typo"}, {"mend": True}]
    flows[3] += [{"click": "Go"}]
    flows[4] += [{"gone": "Saved"}, {"see": "Saved"}]
    site.commit({f"{name}.html": html(body) for name, body in pages.items()})
    site.configure(check=[check(*flows, ignore=["known noise"], patience=4)])

    result = site.harness("doctor")

    expected = [
        "flow 1: console error: boom",
        "flow 1: uncaught in the page: missing is not defined",
        'flow 1: step break "POST /typo" stopped no request',
        "flow 2: the page asks for cdn.localhost, which is not among",
        "(File not found): /absent.png",
        'flow 2: the link "Up" is dead: nothing on the page is /assets.html#nowhere',
        "flow 3: /liar.html: axe label",
        'flow 4: step 2, click "Go": 2 things have that name',
        'flow 5: step 3, see "Saved": it is not on the page',
        "flow 6: /cut.html: p is cut off",
        "flow 7: /late.html: axe select-name",
    ]
    problems = " ".join(result.out.split()).partition(f" {len(expected)} problems ")[2]
    assert result.code == 1 and [each for each in expected if each not in problems] == []


@pytest.mark.parametrize("browser", ["shell", "whole"])
def test_an_ordinary_page_is_not_refused(site, browser):
    give_browser(site, whole=browser == "whole")
    ordinary = (
        """<style>html, body { overflow-x: hidden } nav { position: absolute; right: 0; translate: 100% }</style>
        <nav>A closed drawer</nav> <p><a href="#settings">Settings</a> <p><a href="/endless">The live log</a>
        <p style="overflow: hidden; text-overflow: ellipsis; white-space: nowrap"><b>"""
        + "Long " * 50
        + "</b></p>"
    )
    leaving = "Saved<script>onresize = () => location = '/'</script>"
    flows = [OPEN, {"click": "Settings"}], {"steps": [{"open": "/leaving.html"}], "width": 900}
    builds = write("index.html", html(ordinary)) + write("leaving.html", html(leaving))
    site.add("fine", builds=builds, check=[check(*flows)])

    site.run()

    assert {each["outcome"] for each in site.show("fine")["checks"]} == {"pass"}


@pytest.mark.parametrize("when", ["candidate", "lane"])
def test_nothing_lands_against_a_pin_that_was_replaced_during_its_check(site, when):
    pause = site.pause()
    declared = check([OPEN], server=SERVER | {"start": pause.script + SERVER["start"]}) | {"when": when}
    site.add("page", builds=write("index.html", html("Plain")), check=[declared])
    run = site.start_run()
    pause.reached()
    site.ok("design", "pin", NOTES / "design.toml")
    pause.release()

    assert run.finish().code == 1 and "off the pin" in site.task("page")["reason"]


def test_a_missing_browser_is_an_error_for_which_no_builder_is_blamed(site):
    (site.home / "settings.toml").write_text('chromium = "no-such-browser"')
    site.add("page", builds=write("index.html", html("Hello")), check=[check([OPEN])])

    site.run(code=1)

    story = site.show("page")
    assert {each["outcome"] for each in story["checks"] if each["name"] != "tests"} == {"error"} and not story[
        "findings"
    ]
    assert 'there is no browser "no-such-browser"' in site.status()["inbox"][0]["reason"]
    give_browser(site)
    site.ok("retry", "page")
    site.run()
    assert len(site.calls("page")) == 1


@pytest.mark.parametrize("fault", ["hangs", "not a browser", "server", "screenshot", "unpinned"])
def test_what_keeps_a_check_from_telling_is_an_error(site, fault):
    site.commit({"index.html": html("<script>while (true);</script>" if fault == "hangs" else "Hello")})
    thief = f"while sleep 0.01; do rm -f {site.home}/repositories/*/jobs/*/*/*.png; done & {SERVER['start']}"
    declared, words = {
        "hangs": (check([OPEN], timeout=3, patience=60), "the browser timed out"),
        "not a browser": (check([OPEN]), "the browser failed"),
        "server": (check([OPEN], server={"name": "web", "start": "sleep 60", "timeout": 0.3}), "did not answer / in"),
        "screenshot": (
            check([OPEN], server=SERVER | {"start": thief}),
            'the screenshot "flow 1: end, at 375px" is missing',
        ),
        "unpinned": (check([OPEN], design="mian"), 'no design is pinned as "mian"'),
    }[fault]
    if fault == "not a browser":
        (site.home / "settings.toml").write_text('chromium = "false"')
    site.configure(check=[declared])

    result = site.harness("doctor")

    assert result.code == 1 and words in " ".join(result.out.split())


def test_a_pin_binds_the_changes_that_it_covers_though_the_target_is_off_it(site):
    site.commit({"index.html": html("Plain")})
    site.configure(
        check=[check([OPEN]) | {"when": "candidate", "exclusive": ["x"]}],
        limits={"repairs": 1},
        protected=["index.html"],
    )
    site.ok("design", "pin", NOTES / "design.toml", "--path", "/index.html")
    assert "main does not follow the design main v1" in site.ok("doctor").out
    off = '<p style="color: oklch(40% 0.2 300 / 0.9); font: 20px monospace">Hello</p>'
    site.add("style", builds=[write("index.html", html(ON_THE_PIN + body)) for body in (off, "Hello")])
    site.add("docs", paths=["docs/**"], builds=write("docs/a.md"))

    site.run(code=1)

    assert site.states() == {"style": "parked", "docs": "landed"} and "Herbarium" not in site.prompts("docs")[0]
    repair = site.prompts("style")[1]
    assert all(
        words in repair for words in ("the text colour #", 'the font "monospace" of p', "the type size 20px of p")
    )
    assert "accent `#3d6b35`" in repair and "Herbarium" in site.prompts("style", "review")[0]
    site.ok("approve", "style")
    (redder := site.root / "redder.toml").write_text(site.ok("design", "export").out.replace("#22301f", "#602010"))
    site.ok("design", "pin", redder)
    assert site.state("style") == "checking"
    site.run(code=1)
    last = site.show("style")["checks"][-1]
    assert (last["outcome"], last["pin"][:7]) == ("fail", "main v2") and site.on_target("index.html") == html("Plain")


def test_a_check_that_makes_no_sense_is_refused(project):
    project.configure(check=[check([OPEN, {"clik": "Go"}])])

    result = project.harness("run")

    assert result.code == 2 and 'did you mean "click"' in result.err
