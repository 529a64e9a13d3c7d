"""What a child inherits: an allow-list, with no way back into the owner's checkout."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from harness.core.ids import FORGE_TOKENS

_ALWAYS = (
    *("HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "XDG_*_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("JAVA_HOME", "GOROOT", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR", "ASDF_DIR", "SDKROOT"),
)


def inherited(also: Iterable[str], checkouts: Iterable[Path]) -> dict[str, str]:
    """`also` may hold wildcards. PATH loses the folders inside `checkouts`.

    A virtual environment in the owner's checkout would import the owner's files, not the tree being tested.
    """
    allowed = (*_ALWAYS, *also)
    env = {name: os.environ[name] for name in os.environ if _is_among(name, allowed)}
    inside = tuple(f"{os.path.realpath(checkout).rstrip('/')}/" for checkout in checkouts)
    path = [
        folder
        for folder in os.environ.get("PATH", os.defpath).split(os.pathsep)
        if folder.startswith("/") and not (inside and f"{os.path.realpath(folder)}/".startswith(inside))
    ]
    # Husky's install step rewrites `core.hooksPath`, and a worktree shares the owner's config.
    return {"HUSKY": "0"} | env | {"PATH": os.pathsep.join(path), "GIT_TERMINAL_PROMPT": "0"}


@cache
def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return name in patterns or any(fnmatchcase(name, each) for each in patterns if set(each) & set("*?["))


def without_forge_tokens() -> dict[str, str]:
    """For a program of ours or the owner's, which gets all else."""
    return {name: value for name, value in os.environ.items() if name not in FORGE_TOKENS}
