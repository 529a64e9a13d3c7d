from pathlib import Path

from cyclopts import App

from harness.agents.attempts import results
from harness.cli import output
from harness.cli.options import Json
from harness.ledger import audit
from harness.model.base.text import count
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git.repository import Repository
from harness.tasks.lost_work import check_ledger_and_refs
from harness.tools.archive import migration
from harness.tools.archive import restore as restoring
from harness.tools.archive.backup import Saved, save_backup

ledger = App(name="ledger")


@ledger.command
def check(*, json: Json = False) -> int:
    """Check the hash chain, the artifacts and the tables, and drop any ref whose work git has lost."""
    return _show_audit(check_ledger_and_refs(Project.at(Path.cwd())), "The ledger is intact", json=json)


@ledger.command
def rebuild(*, json: Json = False) -> int:
    """Rebuild the tables from the events."""
    require_owner("rebuild the ledger")
    return _show_audit(audit.rebuild(Project.at(Path.cwd()).ledger), "The tables were rebuilt", json=json)


@ledger.command
def reread(*, json: Json = False) -> None:
    """Read stored agent output again, where there is a newer parser or a new price, and correct its cost."""
    result = results.reread(Project.at(Path.cwd()))
    if json:
        output.print_json(result)
    else:
        output.say(f"Read {count(len(result.attempts), 'attempt')} again.")


@ledger.command
def backup(file: Path | None = None, /, *, with_key: bool = False, json: Json = False) -> None:
    """Save the events, the artifacts, all work and the receipts as one archive.

    Parameters
    ----------
    file
        By default, a dated file in the harness home.
    with_key
        Include this machine's signing key. Whoever has the archive can then sign receipts.
    """
    _show_saved(save_backup(Project.at(Path.cwd()), file, archive=True, with_key=with_key), json=json)


@ledger.command
def export(folder: Path, /, *, json: Json = False) -> None:
    """Write what a backup holds as plain files, for other tools to read. `restore` takes it too.

    Parameters
    ----------
    folder
        Where to write.
    """
    _show_saved(save_backup(Project.at(Path.cwd()), folder, archive=False), json=json)


@ledger.command
def restore(source: Path, /, *, replace: bool = False, json: Json = False) -> None:
    """Restore a backup or an export. No branch is moved.

    Parameters
    ----------
    source
        A backup's file, or an export's folder.
    replace
        Even if the ledger here has events that the backup lacks. Those are kept beside it.
    """
    done = restoring.restore(Repository.at(Path.cwd()), source, replace=replace)
    if json:
        output.print_json(done)
        return
    replaced = f" The ledger that was here is {done.replaced}" if done.replaced else ""
    output.say(f"Restored {_list_contents(done)}.", replaced)
    output.print_notes(done.notes, stderr=False)
    output.next_command(done.next)


@ledger.command
def migrate(*, json: Json = False) -> None:
    """Bring the ledger, the hosts' queue and the worktrees to the format that this installation needs."""
    done = migration.migrate(Project.at(Path.cwd()))
    if json:
        output.print_json(done)
    else:
        output.say(f"The ledger is in format {done.format}.", " The hosts' queue was made again." if done.queue else "")
        if done.worktrees:
            output.say(f"Took {count(done.worktrees, 'linked worktree')} out of the repository. Any work is saved.")
        notes = (f"{path} is in use. Run this again when it is not." for path in done.busy_worktrees)
        output.print_notes(notes, stderr=False)


def _list_contents(backup: Saved | restoring.Restored) -> str:
    return f"{count(backup.events, 'event')}, {count(backup.artifacts, 'artifact')} and {count(backup.refs, 'ref')}"


def _show_saved(saved: Saved, *, json: bool) -> None:
    if saved.has_key:
        output.warn("it holds your key, so keep it where no agent or check can read it.")
    if saved.left_out:
        output.warn(f"{count(len(saved.left_out), 'damaged artifact')} could not be saved.")
    if json:
        output.print_json(saved)
    else:
        output.say(f"Saved {_list_contents(saved)}, {'with' if saved.has_key else 'without'} the key, in {saved.path}")


def _show_audit(result: audit.Audit, headline: str, *, json: bool) -> int:
    """Print the problems, or `headline` if there are none, and return the exit code."""
    if json:
        output.print_json(result)
    elif result.ok:
        output.say(f"{headline}: {count(result.events, 'event')}, ending in {result.head[:12]}.")
    else:
        output.say(("The ledger is damaged:", "bold red"))
        output.block("\n".join(result.problems), indent=2)
        output.next_command(result.next)
    return 0 if result.ok else 1
