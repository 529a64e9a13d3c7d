"""Pairs of changes that merge cleanly and pass their own tests, but do not work together.

    .venv/bin/python trials/mismatched_pairs.py

Each goes through a plain merge-then-test, and through harness with a contract. As a control, harness is then given
each pair mended. The agents are scripted and the reviewer approves everything, so only contracts can catch anything.
The contracts were written with the faults in view: this shows that they are enforced, not that yours will be as good.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rig import APPROVER, adopt, ask, call, use_home, verdict, write

Routes = dict[str, tuple[int, Any]]
PYTHON = f"{sys.executable} -S -B"
INTEGER, TEXT = {"type": "integer"}, {"type": "string"}


def one(document: Any) -> Routes:
    return {"/": (200, document)}


def having(**members: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(members), "properties": members}


@dataclass(frozen=True)
class Pair:
    agreed: Routes
    schema: dict[str, Any]
    answer: str
    """What the consumer works out, from `get(path)`, which gives a status and a body, or from the body `it`."""
    expected: str
    produced: Routes = field(default_factory=dict)
    """Where the producer departs from what was agreed."""
    encoding: str = "utf-8"
    misread: tuple[str, Routes] | None = None
    """A consumer that departs from it instead, and the replies that its own test gives it."""

    @property
    def is_http(self) -> bool:
        return "/" not in self.agreed


MISSING = (404, {"error": "no such order"})
PAIRS = {
    "renamed-field": Pair(one({"total": 1200}), having(total=INTEGER), "it['total']", "1200", one({"sum": 1200})),
    "units": Pair(one({"total": 1200}), having(total=INTEGER), "it['total'] / 100", "12.0", one({"total": 12})),
    "null": Pair(one({"note": ""}), having(note=TEXT), "len(it['note'])", "0", one({"note": None})),
    "ordering": Pair(one([1, 2, 3]), {"items": INTEGER}, "it[-1]", "3", one([3, 2, 1])),
    "encoding": Pair(one({"name": "Zoë"}), having(name=TEXT), "len(it['name'])", "3", encoding="latin-1"),
    "escaping": Pair(one({"name": "A & B"}), having(name=TEXT), "len(it['name'])", "5", one({"name": "A &amp; B"})),
    "id-type": Pair(one({"id": 7}), having(id=INTEGER), "it['id'] + 1", "8", one({"id": "7"})),
    "enum-case": Pair(
        one({"state": "paid"}),
        having(state={"enum": ["paid", "due"]}),
        "it['state'] == 'paid'",
        "True",
        one({"state": "PAID"}),
    ),
    "date-format": Pair(
        one({"day": "2026-02-01"}),
        having(day=TEXT | {"format": "date"}),
        "it['day'][:4]",
        "2026",
        one({"day": "01/02/2026"}),
    ),
    "time-zone": Pair(one({"at": "23:30"}), having(at=TEXT), "it['at'][:2]", "23", one({"at": "00:30"})),
    "envelope": Pair(
        one({"orders": [5]}), having(orders={"items": INTEGER}), "it['orders'][0]", "5", misread=("it[0]", one([5]))
    ),
    "status-code": Pair({"/1": (200, {}), "/0": MISSING}, {}, "get('/0')[0] == 404", "True", {"/0": (200, MISSING[1])}),
    "error-shape": Pair(
        {"/1": (200, {}), "/0": MISSING}, {}, "len(get('/0')[1]['error'])", "13", {"/0": (404, {"message": "no"})}
    ),
    "paging": Pair(
        {"/1": (200, [1, 2]), "/2": (200, [3])},
        {"items": INTEGER},
        "sum(get('/1')[1] + get('/2')[1])",
        "6",
        {"/0": (200, [1, 2]), "/1": (200, [3]), "/2": (200, [])},
    ),
}

PRODUCER = """\
import json, os, sys

ROUTES = {routes!r}

def body(path):
    return json.dumps(ROUTES[path][1], ensure_ascii=False).encode({encoding!r})

def serve():
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(ROUTES[self.path][0])
            self.end_headers()
            self.wfile.write(body(self.path))

    HTTPServer(("127.0.0.1", int(os.environ["HARNESS_PORT"])), Handler).serve_forever()

if __name__ == "__main__":
    serve() if sys.argv[1:] else sys.stdout.buffer.write(body("/"))
"""
CONSUMER = """\
import json, os, sys

def answer(get, it):
    return str({answer})

def get(path):
    import http.client

    connection = http.client.HTTPConnection(os.environ["HARNESS_URL"].removeprefix("http://"))
    connection.request("GET", path)
    return (reply := connection.getresponse()).status, json.load(reply)

if __name__ == "__main__":
    print(answer(get, None if sys.argv[1:] else json.load(sys.stdin.buffer)))
"""
# Every test file, each with its own folder's modules.
TESTS = f"""{PYTHON} -c "
import glob, runpy
for test in glob.glob('*/test_*.py'):
    runpy.run_path(test, runpy.run_path(test.replace('test_', '')))
" """


def sides(name: str, pair: Pair) -> dict[str, dict[str, str]]:
    """Each task's files. Its test holds it to what its own author believed."""
    routes = pair.agreed | pair.produced
    answer, believed = pair.misread or (pair.answer, pair.agreed)
    bodies = [body for _, body in routes.values()]
    produces = f"assert [json.loads(body(path).decode({pair.encoding!r})) for path in ROUTES] == {bodies!r}"
    consumes = f"fake = {believed!r}\nassert answer(fake.get, fake.get('/', [0, 0])[1]) == {pair.expected!r}"
    return {
        f"{name}-api": {
            f"{name}/api.py": PRODUCER.format(routes=routes, encoding=pair.encoding),
            f"{name}/test_api.py": produces,
        },
        f"{name}-ui": {f"{name}/ui.py": CONSUMER.format(answer=answer), f"{name}/test_ui.py": consumes},
    }


def contract(name: str, pair: Pair) -> dict[str, Any]:
    """A schema, the stated statuses, and one end-to-end answer."""
    api, ui, gives = f"{PYTHON} {name}/api.py", f"{PYTHON} {name}/ui.py", f"grep -x '{pair.expected}'"
    terms = {"id": name, "producer": f"{name}-api", "consumers": [f"{name}-ui"], "schema": pair.schema, "agreed": True}
    if not pair.is_http:
        return terms | {
            "examples": [pair.agreed["/"][1]],
            "produce": api,
            "consume": ui,
            "check": f"{api} | {ui} | {gives}",
        }
    failure = {"schema": having(error=TEXT)}
    requests = [
        {"path": path, "status": status} | (failure if status >= 400 else {})
        for path, (status, _) in pair.agreed.items()
    ]
    return terms | {
        "http": {"serve": f"{api} serve", "ready": "/1", "requests": requests, "consume": f"{ui} http | {gives}"}
    }


def merge_then_test(repository: Path, pairs: dict[str, Pair]) -> int:
    adopt(repository, {})
    landed = 0
    for name, pair in pairs.items():
        for task, files in sides(name, pair).items():
            call("git", "switch", "-qc", task, "main", cwd=repository)
            write(repository, files)
            call("sh", "-c", f"{TESTS} && git add --all && git commit -qm {task}", cwd=repository)
        call("git", "switch", "-q", "--detach", "main", cwd=repository)
        merge = f"git merge -q --no-ff --no-edit {name}-api {name}-ui > /dev/null && {TESTS} && git branch -f main"
        landed += subprocess.run(merge, shell=True, cwd=repository).returncode == 0
    return landed


def through_harness(folder: Path, signer: str, pairs: dict[str, Pair]) -> dict[str, str | None]:
    """Each pair with why it did not land, or None if it did."""
    tasks = {task: files for name, pair in pairs.items() for task, files in sides(name, pair).items()}
    for task, files in tasks.items():
        write(folder / "work" / task, files)
    agents = {"builder": {"command": f'cp -R {folder}/work/"$HARNESS_TASK"/. .'}, "approver": APPROVER}
    roles = {"build": ["builder"], "review": ["approver"]}
    policy = {"signers": [signer], "check": [{"name": "tests", "run": TESTS}], "roles": roles, "agents": agents}
    sandbox = {"readable": [str(folder / "work"), sys.prefix]}
    adopt(folder / "repository", policy | {"limits": {"repairs": 0}, "sandbox": sandbox})
    plan = {
        "task": [{"id": task, "title": task} for task in tasks],
        "contract": [contract(*each) for each in pairs.items()],
    }
    write(folder, {"plan.json": json.dumps(plan)})
    summary = ask("run", folder / "plan.json", cwd=folder / "repository")
    landed = {task["id"] for task in summary["tasks"] if task["landed"]}
    reasons = {item["task"].rpartition("-")[0]: item["reason"] for item in summary["inbox"]}
    return {name: None if landed & {*sides(name, pair)} else reasons[name] for name, pair in pairs.items()}


def main(folder: Path) -> int:
    signer, total = use_home(folder), len(PAIRS)
    plain = merge_then_test(folder / "plain", PAIRS)
    broken = through_harness(folder / "broken", signer, PAIRS)
    for name, reason in broken.items():
        print(f"{name:14} {(reason or 'LANDED').partition(f'contract {name}: ')[2].replace(PYTHON, 'python')[:105]}")
    mended = {name: replace(pair, produced={}, encoding="utf-8", misread=None) for name, pair in PAIRS.items()}
    wrong, right = (
        sum(why is None for why in run.values()) for run in (broken, through_harness(folder / "mended", signer, mended))
    )
    print(f"\nOf {total} mismatched pairs, a plain merge-then-test lands {plain} and harness lands {wrong}.")
    return verdict(
        {
            "each was stopped by its contract": all(
                f"contract {name}: " in (why or "") for name, why in broken.items()
            ),
            f"harness lands {right} of the {total} once they are mended": right == total,
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="harness-pairs-") as scratch:
        sys.exit(main(Path(scratch).resolve()))
