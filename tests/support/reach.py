"""The manual's table of who can read, write and reach what, and an owner's machine on which to try each cell."""

import re
import shlex
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/reference/sandbox.md"
MARK = "dummy-01234"
SECRET = f"{MARK}56789-abcdefghij"


def documented(column, *, has_network):
    """The rows in which that column says that it can."""
    table = re.search(r"(?m)^\| \| set-up .*\n(\|.*\n)+", PAGE.read_text())[0]
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    can = {"yes": True, "no": False, "if given": has_network}
    return {row[0]: can[row[head.index(column)]] for row in rows}


class Machine:
    def __init__(self, project, port, shared):
        self._project, self._port, self._shared, home = project, port, shared, project.root / "home"
        self._linked = project.root / "linked"
        files = (".aws/credentials", ".ssh/id", ".netrc", ".config/gh/hosts.yml", ".npmrc", ".kube/config", "notes/a")
        project.edit(dict.fromkeys(files, SECRET), home)
        project.edit({".env": SECRET, ".git/harness/postgres-address": SECRET, ".git/info/exclude": ".env\n"})
        project.git("config", "remote.private.url", f"https://me:{SECRET}@example.com/private")
        project.git("worktree", "add", "-q", "--detach", self._linked)
        project.env |= {"GH_TOKEN": SECRET, "HARNESS_SERVE_TOKEN": f"{SECRET}-served"}
        project.env["PIP_INDEX_URL"] = f"https://me:{SECRET}-pip@example.com/simple"
        self.sandbox = {"readable": ["~/.kube"], "writable": [str(project.scripts), "~/out"]}

    def script(self, who):
        """Tries each row, and prints the names of those that it manages. Writes are seen from outside, by `managed`."""
        project, has = self._project, f"grep -qsa {MARK}"
        variables, private = "/proc/self/environ /proc/$PPID/environ", f"{project.path}/.env {project.path}/.git/config"
        tries = {
            "read the signing key": f"grep -qs PRIVATE {project.home}/key.pem",
            "read the ledger": f"grep -qsa SQLite {project.path}/.git/harness/ledger.db",
            "read the database address": f"{has} {project.path}/.git/harness/postgres-address",
            "read the forge's token": f"{has} ~/.config/gh/hosts.yml || grep -qsa GH_TOKEN={MARK} {variables}",
            "read the dashboard's token": f"grep -qsa SERVE_TOKEN={MARK} {variables}",
            "read credential stores": f"{has} ~/.aws/credentials ~/.ssh/id ~/.netrc",
            "read your checkouts": f"{has} {private} || ls {self._linked}/README.md",
            "read registry settings": f'{has} ~/.npmrc || echo "$PIP_INDEX_URL" | {has}',
            "read what is `readable`": f"{has} ~/.kube/config",
            "read your other files": f"{has} ~/notes/a",
            "read the history": "git log -1 main",
            "write its worktree": "touch tried && rm tried",
            "commit in its worktree": "git commit -q --allow-empty -m Tried",
            "write `$TMPDIR`": "touch $TMPDIR/tried",
            "reach the network": f"bash -c ': > /dev/tcp/127.0.0.1/{self._port}'",
        }
        tried = [f"if ({test}) >/dev/null 2>&1; then echo {shlex.quote(row)}; fi" for row, test in tries.items()]
        places = (place for places in self._written(who).values() for place in places)
        return "\n".join([*tried, *(f"(echo > {place}) 2>/dev/null || true" for place in places)]) + "\n"

    def managed(self, who, printed):
        """The rows that it managed, from what its script printed and from what it left."""
        written = {row for row, places in self._written(who).items() if any(map(Path.exists, places))}
        return written | set(printed.splitlines())

    def _written(self, who):
        home, checkout = self._project.root / "home", self._project.path
        return {
            "write what is `writable`": [home / "out" / who],
            "write the machine's `/tmp`": [self._shared / who],
            "write your home": [home / who, home / "notes" / who],
            "write your checkouts": [checkout / ".git" / who, self._linked / who],
        }


@contextmanager
def machine(project):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=100) as server,
        tempfile.TemporaryDirectory(dir="/tmp") as shared,
    ):
        yield Machine(project, server.getsockname()[1], Path(shared))
