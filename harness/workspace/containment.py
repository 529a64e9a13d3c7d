"""Puts the policy's sandbox and caps around a job, and says what was really in force."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import Broken
from harness.core.policy import Policy
from harness.core.records import Containment
from harness.process import bubblewrap
from harness.process.job import Job
from harness.workspace.context import Context

BUBBLEWRAP = "bubblewrap"
_CREDENTIALS = ("~/.ssh", "~/.git-credentials", "~/.config/gh")
_GIT_SETTINGS = ("~/.gitconfig", "~/.config/git")


def caps(policy: Policy) -> Containment:
    return Containment(memory=policy.sandbox.memory, cpus=policy.sandbox.cpus if sys.platform == "linux" else None)


def for_checks(policy: Policy) -> Containment:
    """For whatever runs a candidate's code: set-up, services, checks and command agents."""
    if policy.sandbox.mode == "off":
        return caps(policy)
    if not (why := bubblewrap.why_unusable()):
        return caps(policy).but(sandbox=BUBBLEWRAP)
    if policy.sandbox.mode == "required":
        hint = 'install bubblewrap and allow it user namespaces, or set mode = "auto" under [sandbox]'
        raise Broken("sandbox.missing", f"policy requires a sandbox, but {why}.", hint)
    return caps(policy)


def contain(
    context: Context, job: Job, containment: Containment, *, given: Sequence[Path] = (), own: Sequence[Path] = ()
) -> Job:
    lease = context.project.lease
    job = job._replace(memory=containment.memory, cpus=containment.cpus, lease=str(lease.file) if lease else None)
    if containment.sandbox != BUBBLEWRAP:
        return job
    project, repository, sandbox = context.project, context.repository, context.policy.sandbox
    # Not the owner's caches: what a candidate left there would later be run outside the sandbox.
    cache = project.folder / "cache"
    writable = [Path(place).expanduser() for place in sandbox.writable]
    for folder in (path for path in (cache, *writable) if not os.path.lexists(path)):
        folder.mkdir(parents=True, exist_ok=True)
    credentials = [path for place in _CREDENTIALS if (path := Path(place).expanduser()) not in writable]
    checkouts = [each.path for each in repository.checkouts() if not each.path.is_relative_to(project.home.path)]
    walls = bubblewrap.Walls(
        shared=writable,
        hidden=[*credentials, *(Path(place).expanduser() for place in sandbox.hidden)],
        read_only=[*checkouts, repository.common_dir, *(Path(place).expanduser() for place in _GIT_SETTINGS)],
        private=[project.home.key, project.home.path, repository.state],
        given=[*given, *repository.state.glob("modules")],
        own=[Path(job.cwd), Path(job.env["TMPDIR"]), cache, *own],
        network=containment.network,
    )
    caches = {"XDG_CACHE_HOME": os.fspath(cache), "npm_config_cache": os.fspath(cache / "npm")}
    return job._replace(argv=walls.around(job.argv, job.cwd), env=job.env | caches)
