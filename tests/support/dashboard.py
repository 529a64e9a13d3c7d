"""A real `harness serve`, a board with one of everything on it, and a real Chromium."""

import json
import shutil
from pathlib import Path

import httpx

from tests.support.binaries import need
from tests.support.project import approves, eventually, rejects, reports, write

NOTES = Path(__file__).parents[2] / "trials/notes"
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\u202e"


def chromium(*, whole=False):
    """The headless shell if there is one, unless the `whole` browser is wanted."""
    names = [*([] if whole else ["chromium-headless-shell"]), "chromium", "chromium-browser", "google-chrome"]
    return need(next(filter(None, map(shutil.which, names)), None), "Chromium")


def give_browser(project, **which):
    project.home.mkdir(exist_ok=True)
    (project.home / "settings.toml").write_text(f"chromium = {json.dumps(chromium(**which))}\n")


class Dashboard:
    def __init__(self, project, *options, **more):
        self.command = project.start("serve", "--json", "--port", 0, *options, **more)
        eventually(lambda: self.command.out.endswith("\n") or not self.command.is_running)
        self.url = json.loads(self.command.out)["url"]
        self.origin, _, self.token = self.url.partition("/?token=")
        self.stranger = httpx.Client(base_url=self.origin, trust_env=False, timeout=60, verify=False)
        self.key = {"Authorization": f"Bearer {self.token}"}

    def get(self, path, status=200):
        reply = self.stranger.get(path, headers=self.key)
        assert reply.status_code == status, reply.text
        return reply

    def api(self, path, status=200):
        return self.get(f"/api/v1{path}", status).json()

    def post(self, path, status=200, **body):
        reply = self.stranger.post(f"/api/v1{path}", headers=self.key, json=body)
        assert reply.status_code == status, reply.text
        return reply.json()


def asks(question):
    return reports({"question": question})


def spends(usd, summary, **more):
    return reports(
        {"summary": summary, "usage": {"cost_usd": usd, "input_tokens": int(usd * 90_000), "output_tokens": 900}} | more
    )


def populate(project, words=""):
    """Something of every kind. `words` go into all that an agent or the owner can write."""
    project.configure(protected=[".github/**"], limits={"repairs": 1, "run_usd": 25})
    project.commit({"shop/orders.py": "def total(order):\n    return sum(line.price for line in order.lines)\n"})
    project.obligations = {
        "export": {"id": "export", "text": f"Orders can be exported as CSV{words}"},
        "tax": {"id": "tax", "text": "Totals include tax"},
        "audit": {"id": "audit", "text": f"Every refund is written to an audit log{words}"},
    }
    taxed = "def total(order):\n    net = sum(line.price for line in order.lines)\n    return round(net * order.tax)"
    project.add(
        "orders",
        title=f"Serve orders with their totals{words}",
        brief=f"The report needs each order's total, with tax.{words}",
        criteria=["A total is in cents", f"An order with no lines totals 0{words}"],
        covers=["tax"],
        builds=[
            write("shop/orders.py", taxed.replace("round", "")) + spends(0.84, "Added tax."),
            write("shop/orders.py", taxed + words)
            + write("log", words)
            + "cat log; rm log; echo 14 tests passed\n"
            + spends(0.31, f"Totals are now rounded to whole cents.{words}"),
        ],
        reviews=[rejects(f"A total can be a fraction of a cent.{words}", path="shop/orders.py", line=3), approves()],
    )
    project.add(
        "report",
        title="Print the daily report",
        builds=write("shop/report.py") + spends(0.52, "Done.", not_done=[f"It has no test for an empty day.{words}"]),
    )
    project.contracts["totals"] = {
        "id": "totals",
        "producer": "orders",
        "consumers": ["report"],
        "meaning": f"total is in cents, with tax{words}",
        "schema": {"type": "object", "required": ["total"]},
        "check": "true",
        "agreed": True,
    }
    project.add("csv", title="Export orders as CSV", after=["orders"], covers=["export"])
    project.script("csv", builds=asks(f"Should cancelled orders be in the export? Finance may need them.{words}"))
    workflow = write(".github/workflows/test.yml", f"on: push\njobs:\n  test:\n    runs-on: ubuntu-latest{words}")
    project.add("ci", title="Run the tests on every push", builds=workflow + spends(0.12, "Added a workflow."))
    project.add(
        "cache", title="Cache the price list", after=["orders"], builds=write("cache.txt", "BAD") + "date +%N > n\n"
    )
    project.add("mail", title="Mail the export each night", after=["csv"])
    project.add("docs", title="Document the export", after=["csv", "report"])
    project.remember(f"Money is always an integer number of cents.{words}", "--type", "decision")
    project.remember("The price list changes at midnight UTC.")
    project.ok("lesson", "propose", f"Round once, after tax.{words}", "--words", "tax")
    project.ok("design", "pin", NOTES / "design.toml")
    project.run(code=1)
