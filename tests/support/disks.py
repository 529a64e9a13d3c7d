"""A small disk of the test's own, to fill."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.support.binaries import need


@contextmanager
def small_disk(folder, megabytes=20):
    """Mounted on the folder, with what it held."""
    held = folder.rename(folder.with_name(f"{folder.name}.held"))
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    need(shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode, "mounting a tmpfs")
    try:
        shutil.copytree(held, folder, symlinks=True, dirs_exist_ok=True)
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fills(file):
    """A script that leaves no room on that file's disk."""
    return f"cat /dev/zero > {file} 2>/dev/null || true\n"
