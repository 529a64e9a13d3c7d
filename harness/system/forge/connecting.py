"""Finds which forge a remote is on, and the token for it."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness.model.base.errors import BadInput
from harness.model.base.ids import POLICY_FILE
from harness.model.config.policy import ForgeRules
from harness.system.forge.client import Client, Denied
from harness.system.forge.gitea import Gitea
from harness.system.forge.github import API_VERSIONS, GitHub
from harness.system.forge.protocol import Forge

_KINDS_BY_HOST = {"github.com": "github", "gitea.com": "gitea", "codeberg.org": "forgejo"}


@dataclass(frozen=True)
class Address:
    """A repository's place on a forge."""

    kind: str
    url: str
    repository: str

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.lower()

    @property
    def is_githubs_own(self) -> bool:
        """Whether GitHub itself hosts it, unlike a GitHub Enterprise Server."""
        return self.host == "github.com" or self.host.endswith(".ghe.com")

    @property
    def api(self) -> str:
        if self.kind == "github" and self.is_githubs_own:
            return f"https://api.{self.host}"
        return f"{self.url}/api/{'v3' if self.kind == 'github' else 'v1'}"


def find_address(rules: ForgeRules, remote_url: str) -> Address:
    """Work out the forge and the repository from the policy and the remote's URL.

    An unknown host is refused, so that it is sent no token until the policy says what it is.
    """
    found = re.fullmatch(
        r"(?:(?P<scheme>\w+)://)?(?:[^/]*@)?(?P<host>[^/:@]+)(?P<port>:\d+(?=/))?(?(scheme)/|:/?)"
        r"(?P<prefix>.*/)?(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/?",
        remote_url,
    )
    url, repository = rules.url, rules.repository or (found and found["repository"])
    if found and not url:
        is_web = found["scheme"] in ("http", "https")
        web = f"{found['scheme']}://{found['host']}{found['port'] or ''}/{found['prefix'] or ''}"
        url = web if is_web else f"https://{found['host'].removeprefix('ssh.')}"
    if not (url and repository):
        hint = f"set `url` and `repository` under [forge] in {POLICY_FILE}"
        raise BadInput("forge.unknown", "the remote's address does not say which forge it is on.", hint)
    if not (kind := rules.kind or _KINDS_BY_HOST.get(urlsplit(url).netloc.lower())):
        hint = 'under [forge], set `kind` to "github", "gitea" or "forgejo", and `url` if that is not its address'
        raise BadInput("forge.unknown", f"it is not known which kind of forge {urlsplit(url).hostname} is.", hint)
    if kind == "github" and rules.merge == "fast-forward":
        raise BadInput("forge.cannot-merge", "GitHub cannot fast-forward a pull request.", 'use merge = "rebase"')
    return Address(kind, url.rstrip("/"), repository)


def find_token(address: Address) -> str:
    """Return the forge's token, from the environment or `gh`. One meant for github.com goes nowhere else."""
    enterprise = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    github = ("GH_TOKEN", "GITHUB_TOKEN") if address.is_githubs_own else enterprise
    names = ("HARNESS_FORGE_TOKEN", *(github if address.kind == "github" else ("GITEA_TOKEN", "FORGEJO_TOKEN")))
    token = next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
    if not token and address.kind == "github" and shutil.which("gh"):
        with suppress(OSError, subprocess.TimeoutExpired):
            command = ["gh", "auth", "token", "--hostname", address.host]
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=30)
            token = "" if done.returncode else done.stdout.strip()
    if not re.fullmatch(r"[!-~]+", token):
        hint = f"set {names[1]}" + (", or run `gh auth login`" if address.kind == "github" else "")
        raise Denied("forge.no-token", f"there is no usable token for {address.host}.", hint)
    return token


def connect(address: Address, token: str) -> Forge:
    if address.kind == "github":
        return GitHub(Client(address.api, token, {"per_page": 100}, API_VERSIONS), address.repository)
    return Gitea(Client(address.api, token, {"limit": 50}), address.repository)
