"""A heavy project: two tasks each add a migration and a dependency to a Django site, while its owner commits to main.

    .venv/bin/python trials/django_preview.py [FOLDER]

It needs uv and PostgreSQL's server, and downloads Django. The agents are scripted, but they run the real `uv add` and
`makemigrations`. Every attempt and check gets a PostgreSQL of its own.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit
from rig import APPROVER, HARNESS, adopt, call, use_home, verdict, write

MANAGE = "uv run --no-sync python -m django"
# Each task's model, its new field, and the dependency that the field's default comes from.
TASKS = {
    "slugs": (
        "Product",
        "slug = models.SlugField(default=__import__('inflection').parameterize('New item'))",
        "inflection",
    ),
    "zones": ("Order", "zone = models.TextField(default=__import__('pytz').utc.zone)", "pytz"),
}
SITE = {
    ".gitignore": ".venv\n__pycache__\n",
    "pyproject.toml": """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = [
    "django>=5.2,<5.3",
    "psycopg[binary]",
]
""",
    "settings.py": """\
import os

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
WHERE = {"HOST": "127.0.0.1", "PORT": os.environ.get("DB_PORT"), "USER": "shop", "NAME": "postgres"}
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **WHERE}}
""",
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/models.py": """\
from django.db import models


class Product(models.Model):
    name = models.TextField()


class Order(models.Model):
    product = models.ForeignKey(Product, models.CASCADE)
""",
    "shop/tests.py": """\
from django.db import connection
from django.test import TestCase

from shop.models import Order, Product


class Orders(TestCase):
    def test_an_order_is_stored_in_postgresql(self):
        Order.objects.create(product=Product.objects.create(name="Tea"))
        self.assertEqual((Order.objects.get().product.name, connection.vendor), ("Tea", "postgresql"))
""",
    "test-db": """\
# PostgreSQL refuses to run as root, so in a container it is given a user namespace.
if [ "$(id -u)" = 0 ]; then exec unshare --map-user=1000 --map-group=1000 sh "$0"; fi
initdb --no-sync --auth=trust --username=shop "$TMPDIR/db" &&
    exec postgres -D "$TMPDIR/db" -p "$HARNESS_PORT" -k "$TMPDIR" -h 127.0.0.1 -F
""",
}


def build(signals: Path) -> None:
    """The scripted builder. It repairs as a person would: it starts from the new base and does its task again."""
    task, here = os.environ["HARNESS_TASK"], Path.cwd()
    model, field, dependency = TASKS[task]
    base = json.loads(Path(os.environ["HARNESS_BRIEF"]).read_text())["base"]
    call("git", "restore", f"--source={base}", "--staged", "--worktree", ".", cwd=here)
    call("uv", "add", "--quiet", dependency, cwd=here)
    models, header = Path("shop/models.py"), f"class {model}(models.Model):\n"
    models.write_text(models.read_text().replace(header, f"{header}    {field}\n"))
    call(*MANAGE.split(), "makemigrations", "--name", task, cwd=here)
    call(*MANAGE.split(), "migrate", cwd=here)
    (signals / task).touch()
    while not (signals / "committed").exists():
        time.sleep(0.05)


def policy(signer: str, signals: Path) -> dict[str, object]:
    workspace = {"setup": "uv sync --locked --quiet", "inputs": ["uv.lock"], "keep": [".venv"], "pass_env": ["UV_*"]}
    database = {"name": "db", "start": "sh test-db", "ready": "pg_isready -q -h 127.0.0.1 -p $HARNESS_PORT"}
    return {
        "land": "branch",
        "signers": [signer],
        "sandbox": {"writable": [str(signals)]},
        "workspace": workspace | {"env": {"DJANGO_SETTINGS_MODULE": "settings"}},
        "service": [database | {"env": {"DB_PORT": "$HARNESS_PORT"}}],
        "generated": [{"paths": ["uv.lock"], "run": "uv lock --quiet"}],
        "check": [{"name": "tests", "run": f"{MANAGE} makemigrations --check && {MANAGE} test"}],
        "roles": {"build": ["builder"], "review": ["approver"]},
        "agents": {
            "builder": {"command": [sys.executable, str(Path(__file__).resolve()), "--build", str(signals)]},
            "approver": APPROVER,
        },
    }


def make_site(site: Path, signals: Path) -> None:
    write(site, SITE)
    call("uv", "sync", "--quiet", cwd=site)
    first = "from django.core.management import call_command as c; c('makemigrations', verbosity=0)"
    setup = "import django, settings; settings.DATABASES = {}; django.setup()"
    call("env", "DJANGO_SETTINGS_MODULE=settings", site / ".venv/bin/python", "-c", f"{setup}; {first}", cwd=site)
    adopt(site, policy(use_home(site.parent), signals))


def main(folder: Path) -> int:
    site, signals = folder / "site", folder / "signals"
    signals.mkdir(parents=True)
    places = [Path(sys.executable).parent, os.environ["PATH"], *Path("/usr/lib/postgresql").glob("*/bin")]
    os.environ["PATH"] = os.pathsep.join(map(str, places))
    os.environ.pop("VIRTUAL_ENV", None)
    if missing := [program for program in ("uv", "initdb", "postgres") if not shutil.which(program)]:
        sys.exit(f"This trial needs {', '.join(missing)}.")
    make_site(site, signals)
    for task, (model, _, dependency) in TASKS.items():
        call(*HARNESS, "add", f"Give {model} {task}, using {dependency}", "--id", task, cwd=site)

    began = time.monotonic()
    run = subprocess.Popen([*HARNESS, "run", "--json"], cwd=site, stdout=subprocess.PIPE)
    while run.poll() is None and not all((signals / task).exists() for task in TASKS):
        time.sleep(0.05)
    (site / "README.md").write_text("Written while the agents were working.\n")
    call("git", "add", "README.md", cwd=site)
    call("git", "commit", "-qm", "Add a README", cwd=site)
    (signals / "committed").touch()
    owners = call("git", "rev-parse", "main", cwd=site)
    night = json.loads(run.communicate()[0])
    previewed = call("git", "log", "--format=%(trailers:key=Harness-Task,valueonly)", "main..harness/next", cwd=site)
    unmoved = call("git", "rev-parse", "main", cwd=site) == owners
    morning = json.loads(call(*HARNESS, "promote", "--json", cwd=site, check=False))
    seconds = time.monotonic() - began

    events = [entry["event"] for entry in json.loads(call(*HARNESS, "log", "--json", cwd=site))["events"]]
    asked = [event for event in events if event["type"] == "task.moved" and event["standing"]["needs_owner"]]
    numbers = sorted(path.name[:4] for path in site.glob("shop/migrations/0*.py"))
    locked = [package["name"] for package in tomlkit.parse((site / "uv.lock").read_text())["package"]]
    results = {
        "both reached the preview, and main did not move": sorted(previewed.split()) == sorted(TASKS) and unmoved,
        "no question was asked": not night["inbox"] and not asked,
        "promote landed both": [task["state"] for task in morning.get("tasks", ())] == ["landed"] * 2,
        "the migrations are in one line": numbers == ["0001", "0002", "0003"],
        "the lock file has both dependencies": all(dependency in locked for *_, dependency in TASKS.values()),
        "the owner's commit is kept, and all since verifies": subprocess.run(
            [*HARNESS, "verify", f"{owners}..main", "--strict"], cwd=site
        ).returncode
        == 0,
    }
    checks, repairs = (sum(event["type"] == kind for event in events) for kind in ("check.ran", "findings.raised"))
    print(f"\n{seconds:.1f}s, {checks} check runs, {repairs} sent back, in {folder}")
    return verdict(results)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--build"]:
        build(Path(sys.argv[2]))
    else:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp(prefix="harness-django-")).resolve()))
