"""Fast-forwards a checked-out branch. It runs detached, so that a killed controller cannot leave it half done.

A plain `merge --ff-only` may autostash, overwrite ignored files, undo a reset that the owner made a moment ago,
or move whichever branch they have just switched to. So the ref is locked at its expected value first, the files
are updated by a merge that moves no ref, and only then is the locked update committed.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_MAX_FSYNCS = 1000


def main(request: dict[str, Any]) -> None:
    git, ref = request["git"], request["ref"]
    options = {"cwd": request["work_tree"], "env": request["env"]}
    command = [*git, "update-ref", "-m", request["message"], "--stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as update:

        def send(line: str) -> None:
            assert update.stdin and update.stdout
            print(line, file=update.stdin, flush=True)
            if not update.stdout.readline().endswith(": ok\n"):
                sys.exit(1)  # Git has said why. Closing its input abandons the update.

        send("start")
        send(f"update {ref} {request['new']} {request['old']}\nprepare")
        head = subprocess.run([*git, "symbolic-ref", "--quiet", "HEAD"], stdout=subprocess.PIPE, text=True, **options)
        if head.stdout.strip() != ref:
            sys.exit("the checkout has switched to another branch")
        (_read_tree if request["reftable"] else _update_files)(request, options)
        _flush([Path(request["git_dir"], "index"), *(Path(request["work_tree"], path) for path in request["changed"])])
        send("commit")


def _flush(files: list[Path]) -> None:
    """Get the files onto the disk before the branch moves, so that a power cut cannot leave it ahead of them."""
    if len(files) > _MAX_FSYNCS:
        os.sync()
        return
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            if not file.is_symlink():
                with file.open("rb") as opened:
                    os.fsync(opened.fileno())


def _exit_if_failed(done: subprocess.CompletedProcess[bytes], request: dict[str, Any]) -> None:
    if done.returncode < 0:  # A git that is killed leaves its lock.
        Path(request["git_dir"], "index.lock").unlink(missing_ok=True)
        sys.exit(f"git was killed by signal {-done.returncode}")
    if done.returncode:
        sys.exit(1)


def _read_tree(request: dict[str, Any], options: dict[str, Any]) -> None:
    """Update the files without a merge, which writes ORIG_HEAD and so needs the reftable lock that we hold."""
    subprocess.run([*request["git"], "update-index", "-q", "--refresh"], stdout=subprocess.DEVNULL, **options)
    command = [*request["git"], "read-tree", "-m", "-u", request["old"], request["new"]]
    _exit_if_failed(subprocess.run(command, **options), request)


def _update_files(request: dict[str, Any], options: dict[str, Any]) -> None:
    """Update the files by a merge that moves no ref, and keep the owner's `SQUASH_MSG` as it was."""
    draft = Path(request["git_dir"], "SQUASH_MSG")
    owners_draft = draft.read_bytes() if draft.exists() else None
    no_options = ["-c", f"branch.{request['ref'].removeprefix('refs/heads/')}.mergeOptions="]
    merge = ["merge", "--quiet", "--squash", "--ff-only", "--no-autostash", "--no-overwrite-ignore"]
    command = [*request["git"], *no_options, *merge, "--no-verify-signatures", request["files"]]
    merged = subprocess.run(command, stdout=subprocess.DEVNULL, **options)
    if owners_draft is None:
        draft.unlink(missing_ok=True)
    else:
        draft.write_bytes(owners_draft)
    _exit_if_failed(merged, request)
