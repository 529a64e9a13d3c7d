"""Opens a file in the owner's editor."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from harness.model.base.errors import BadInput, Refused


def open_editor(file: Path) -> None:
    """Run `$VISUAL` or `$EDITOR` on a file, or `vi` on a terminal, and raise unless it ends well."""
    if not (editor := os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("vi" if sys.stdin.isatty() else "")):
        hint = "set EDITOR, or give the changes as options: harness edit --help"
        raise BadInput("edit.no-editor", "no change was given, and there is no editor to open.", hint)
    earlier = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the editor.
    try:
        code = subprocess.run(["sh", "-c", f'{editor} "$1"', "sh", file], check=False).returncode
    finally:
        signal.signal(signal.SIGINT, earlier)
    if code:
        raise Refused("edit.editor-failed", f"`{editor}` exited with {code}, so nothing was changed.", "check EDITOR")
