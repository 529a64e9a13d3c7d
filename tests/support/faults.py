"""Faults to set up inside a command's own process, by way of `first=`. The product has no hooks for them."""

import ctypes
import os
import signal
from contextlib import contextmanager

from harness.agents.adapters.registry import ADAPTERS
from harness.ledger.ledger import Ledger
from harness.system.forge.github_style import GitHubStyleForge
from harness.system.git import notes, remote, target
from harness.system.git.repository import Repository
from harness.system.process import launch

_EFFECTS = {
    "job started": (launch, "start"),
    "work kept": (Repository, "keep"),
    "receipt stored": (notes, "add"),
    "target moved": (target, "move"),
}
_REMOTE_EFFECTS = {
    "pushed": (remote, "push"),
    "pull request opened": (GitHubStyleForge, "open_pull"),
    "comment added": (GitHubStyleForge, "add_comment"),
}
# The first instant after each intent is durable, and after each effect that the ledger does not know of yet.
GAPS = [
    *("claim.granted", "attempt.launched", "output.stored", "candidate.submitted", "operation.started"),
    *("check.ran", "changeset.checked", "review.recorded", "changeset.approved", "landing.intended"),
    *("landing.observed", *_EFFECTS),
]


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_after(gap):
    if place := (_EFFECTS | _REMOTE_EFFECTS).get(gap):
        effect = getattr(*place)
        setattr(*place, lambda *arguments: (effect(*arguments), _die()))
        return
    write = Ledger.write

    @contextmanager
    def fatal_write(ledger):
        with write(ledger) as tx:
            before = tx.head()[0]
            yield tx
            kinds = [entry.event.type for entry in tx.entries(after=before)]
        if gap in kinds:
            _die()

    Ledger.write = fatal_write


def with_parser_named(kind, name):
    ADAPTERS[kind].parser = name


def without_roots_privileges():
    """So that file modes bind the git that it starts, even where the tests run as root."""
    if os.geteuid() == 0:
        pr_capbset_drop, cap_dac_override = 24, 1
        assert ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0) == 0


def bound_by_file_modes():
    """So that file modes bind the command itself too."""
    without_roots_privileges()
    if os.geteuid() == 0:
        header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capget(header, sets) == 0
        sets[0] &= ~0b110  # Those that override a mode, among the effective ones.
        assert ctypes.CDLL(None).capset(header, sets) == 0


def worktrees_vanish_once_listed():
    """As when another thread resets one, which takes its git link away for an instant."""
    listed = Repository.checkouts

    def checkouts(repository):
        found = listed(repository)
        for checkout in found:
            if checkout.path.name == "vanishing":
                (checkout.path / ".git").unlink()
        return found

    Repository.checkouts = checkouts
