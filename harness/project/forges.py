"""The forge of a project's remote. Importing this brings httpx, so only what talks to a forge does."""

from harness.model.base.errors import BadInput
from harness.model.config.policy import Base
from harness.project.project import Project
from harness.system.forge.connecting import Address, address_of, connect, token_for
from harness.system.forge.protocol import Forge


def remote_of(project: Project, base: Base) -> str:
    if remote := base.remote or next(iter(project.repository.remotes()), None):
        return remote
    raise BadInput("git.no-remote", "this repository has no remote.", "git remote add origin URL")


def address(project: Project, base: Base) -> Address:
    return address_of(base.policy.forge, project.repository.git.text("remote", "get-url", remote_of(project, base)))


def forge_of(project: Project, base: Base) -> Forge:
    token = token_for(found := address(project, base))
    project.ledger.secrets.learn({token: "forge token"})
    project.withheld.add(token)
    return connect(found, token)
