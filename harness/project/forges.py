"""Connects to the forge of a project's remote. It imports httpx, so only what talks to a forge imports it."""

from harness.model.config.policy import Base
from harness.project.project import Project
from harness.project.remotes import require_remote
from harness.system.forge.connecting import Address, connect, find_address, find_token
from harness.system.forge.protocol import Forge


def choose_remote(project: Project, base: Base) -> str:
    return base.remote or require_remote(project)


def find_forge_address(project: Project, base: Base) -> Address:
    return find_address(
        base.policy.forge, project.repository.git.text("remote", "get-url", choose_remote(project, base))
    )


def connect_forge(project: Project, base: Base) -> Forge:
    """Connect to the project's forge, and keep its token out of logs and agents' environments."""
    token = find_token(found := find_forge_address(project, base))
    project.ledger.secrets.learn({token: "forge token"})
    project.withheld.add(token)
    return connect(found, token)
