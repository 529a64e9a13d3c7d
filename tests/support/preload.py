"""Imported once by the fork server."""

import gc
import importlib
import pkgutil

import anyio
import httpcore  # noqa: F401
import pygit2  # noqa: F401
import pytest  # noqa: F401  Each fork imports the test runner's main module again.

import harness
import tests.support.commands  # noqa: F401
from harness.agents.attempts.templates import _load_templates
from harness.cli.parsing import build_app
from harness.model.base.fields import Model
from harness.model.config.families import find_family
from harness.model.gate.runner_output import ran_no_test

for module in pkgutil.walk_packages(harness.__path__, "harness."):
    if ".migrations" not in module.name and not module.name.endswith(
        (
            "__main__",
            ".tables",
            ".migrate",
            "mcp.server",
            ".driver",
            ".walk",
            ".steps",
            "browser.probe",
            ".queue",
            "hosts.worker",
        )
    ):
        importlib.import_module(module.name)


def _build(model):
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build(subclass)


_build(Model)
for name in ("build", "review", "shared"):
    _load_templates().get_template(f"{name}.md")
anyio.run(anyio.sleep, 0)
# These compile long patterns on first use, which is in nearly every command.
find_family("")
ran_no_test(b"Ran 0 tests")
for command in ("status", "log", "run") * 8:  # Python adapts code to its first few runs, which each fork would repeat.
    build_app(command).parse_args([command, "--json"])
gc.freeze()  # Or each command's first collection copies every page of the server's.
