import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import binaries
from tests.support.model import ScriptedModel
from tests.support.project import Project


@pytest.fixture(scope="session")
def workers_folder():
    """Not under /tmp, all of which is hidden, so that each other rule of the sandbox is seen to work by itself.

    Each worker has its own, since Codex's sandbox mounts what is beside a project, and fails if that vanishes.
    """
    with tempfile.TemporaryDirectory(prefix="harness-test-", dir="/var/tmp") as name:
        yield name


@pytest.fixture
def project(workers_folder):
    root = Path(tempfile.mkdtemp(dir=workers_folder)).resolve()
    project = Project(root).adopt()
    yield project
    project.close()
    shutil.rmtree(root)


@pytest.fixture
def hire(project):
    models = []

    def hire(vendor, role, *script, args=(), **fields):
        models.append(ScriptedModel(*script))
        agent = getattr(binaries, vendor)(models[-1], project.root / f"{vendor}-home")
        agent |= {"mcp": False} | fields  # The server takes longer to start than the rest of a scripted attempt.
        agent["args"] = [*agent.get("args", ()), *args]
        if agent["kind"] == "acp":
            project.policy["sandbox"] = (
                {"writable": [str(project.scripts)]} | project.policy["sandbox"] | {"mode": "auto"}
            )
        project.configure(agents={vendor: agent}, roles={role: [vendor]})
        return models[-1]

    yield hire
    for model in models:
        model.close()
