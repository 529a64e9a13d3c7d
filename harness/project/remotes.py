"""Chooses the git remote that a command talks to."""

from harness.model.base.errors import BadInput, did_you_mean
from harness.project.project import Project

_ADD_ONE = "git remote add origin URL"


def require_remote(project: Project, named: str | None = None) -> str:
    """Return the named remote, or else the policy's, or else the repository's default one."""
    if named and named not in (known := project.repository.remotes()):
        raise BadInput("git.no-remote", f'there is no remote "{named}".', did_you_mean(named, known, _ADD_ONE))
    if remote := named or project.remote or project.repository.default_remote():
        return remote
    raise BadInput("git.no-remote", "this repository has no remote.", _ADD_ONE)
