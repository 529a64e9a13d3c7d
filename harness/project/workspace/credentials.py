"""Lists the places where the usual tools keep a person's passwords, tokens and keys."""

import os
import pwd
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

_STORES = (
    # Forges, and git's own settings, whose addresses and headers may hold a token.
    *("~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.netrc", "$NETRC", "~/.git-credentials", "~/.gitconfig"),
    *("$CONFIG/git/credentials", "$CONFIG/git/config", "$GIT_CONFIG_GLOBAL", "$CONFIG/gh", "$GH_CONFIG_DIR"),
    *("$CONFIG/hub", "$CONFIG/glab-cli", "$CONFIG/tea", "$DATA/forgejo-cli", "$CONFIG/github-copilot"),
    # Clouds and clusters.
    *("~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_CONFIG_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.s3cfg"),
    *("~/.boto", "$CONFIG/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.azure"),
    *("$AZURE_CONFIG_DIR", "~/.oci", "~/.kube", "$KUBECONFIG", "~/.docker/config.json", "$DOCKER_CONFIG"),
    *("$CONFIG/containers/auth.json", "$CONFIG/helm", "~/.terraformrc", "~/.terraform.d/credentials.tfrc.json"),
    *("~/.pulumi/credentials.json", "$CONFIG/doctl", "$CONFIG/hcloud", "~/.fly/config.yml", "$CONFIG/netlify"),
    *("$DATA/com.vercel.cli", "$CONFIG/.wrangler", "$CONFIG/configstore", "$CONFIG/rclone", "~/.databrickscfg"),
    # Databases.
    *("~/.pgpass", "$PGPASSFILE", "~/.pg_service.conf", "$PGSERVICEFILE", "~/.postgresql", "~/.my.cnf"),
    "~/.mylogin.cnf",
    # Tokens that only publish.
    *("~/.pypirc", "~/.gem/credentials", "$DATA/gem/credentials", "~/.cache/huggingface/token", "~/.kaggle"),
    # Password managers, key rings and browsers.
    *("~/.vault-token", "~/.password-store", "$PASSWORD_STORE_DIR", "~/.1password", "$CONFIG/op", "$CONFIG/sops"),
    *("$CONFIG/Bitwarden CLI", "$DATA/keyrings", "$DATA/kwalletd", "$DATA/python_keyring", "~/.pki", "~/.Xauthority"),
    *("~/.mozilla", "~/.thunderbird", "$CONFIG/mozilla", "$CONFIG/google-chrome", "$CONFIG/chromium", "~/.var/app"),
    *("$CONFIG/BraveSoftware", "$CONFIG/microsoft-edge", "~/snap/firefox", "~/snap/chromium", "$CONFIG/Code"),
    *("~/Library/Keychains", "~/Library/Cookies", "~/Library/Application Support/Google/Chrome"),
    # Coding agents' logins, and their records of other sessions.
    *("~/.codex", "$CODEX_HOME", "~/.claude", "~/.claude.json", "$CLAUDE_CONFIG_DIR"),
    *(
        "~/.gemini",
        "$GEMINI_CLI_HOME/.gemini",
        "~/.qwen",
        "$QWEN_HOME",
        "$DATA/opencode",
        "$CONFIG/opencode",
        "$OPENCODE_CONFIG",
    ),
    # Shells, where tokens are exported and typed.
    *("~/.profile", "~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.zshrc", "~/.zshenv", "~/.zprofile"),
    *("$CONFIG/fish", "$CONFIG/environment.d", "~/.env", "~/.envrc", "~/.bash_history", "~/.zsh_history"),
    *("$DATA/fish", "$DATA/atuin", "~/.psql_history", "~/.mysql_history", "~/.python_history"),
)
_REGISTRY_SETTINGS = (
    *("~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml"),
    *("$CONFIG/pnpm", "$CONFIG/pip", "~/.pip", "/etc/pip.conf", "$PIP_CONFIG_FILE", "$CONFIG/uv", "$UV_CONFIG_FILE"),
    *("$DATA/uv/credentials", "$CONFIG/pypoetry/auth.toml", "~/.condarc", "~/.cargo/credentials"),
    *("~/.cargo/credentials.toml", "$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml", "~/.m2/settings.xml"),
    *("~/.m2/settings-security.xml", "~/.gradle/gradle.properties", "$GRADLE_USER_HOME/gradle.properties"),
    *("~/.bundle/config", "~/.hex/hex.config", "$CONFIG/composer/auth.json", "~/.composer/auth.json"),
    *("~/.nuget/NuGet", "~/.sbt/.credentials", "~/.ivy2/.credentials"),
)
_MIXED_SETTINGS = (
    *("~/.cargo/config", "~/.cargo/config.toml", "$CARGO_HOME/config", "$CARGO_HOME/config.toml"),
    *("$CONFIG/go/env", "$GOENV"),
)
"""Registry settings that also say how to build. They count only if they hold a password."""
_PASSWORD = rb"""\btoken["']?\s*=|://[^/\s]*:[^/\s]*@|\b(?:GOPROXY|GOSUMDB)=.*@"""
_MAX_ENTRIES = 200
"""That are looked at in one store, for links. A browser's or an agent's holds thousands, and each command looks."""


def find_stores() -> list[Path]:
    """Find the credential stores that nothing of a candidate's may read."""
    return _find_existing(_STORES)


def find_registry_settings() -> list[Path]:
    """Find the settings that set-up needs, to fetch dependencies from a private registry."""
    return [*_find_existing(_REGISTRY_SETTINGS), *filter(has_password, _find_existing(_MIXED_SETTINGS))]


def has_password(path: Path) -> bool:
    try:
        return bool(re.search(_PASSWORD, path.read_bytes()))
    except OSError:
        return False


def _find_existing(patterns: Sequence[str]) -> list[Path]:
    """Find the places that exist. A tool may go by `$HOME`, or by the system's record of the user's home."""
    homes = {str(Path.home())}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    starts = {
        "": [""],
        "~": list(homes),
        "$CONFIG": [*(f"{home}/.config" for home in homes), *_read_path_variable("XDG_CONFIG_HOME")],
        "$DATA": [*(f"{home}/.local/share" for home in homes), *_read_path_variable("XDG_DATA_HOME")],
    }
    parts = (pattern.partition("/") for pattern in patterns)
    names = (
        each + slash + rest
        for start, slash, rest in parts
        for each in starts.get(start) or _read_path_variable(start[1:])
    )
    found = [Path(name) for name in names if os.access(name, os.F_OK) and _is_file_or_folder(name)]
    found += (copy for home in homes for copy in _find_copies(Path(home), patterns))
    return [*found, *(target for path in found for target in _find_linked_from(path, homes))]


def _find_copies(home: Path, patterns: Sequence[str]) -> Iterator[Path]:
    """Find what is named after one of them at the top of the home, such as `.netrc.bak` or `.claude-work`."""
    tops = [pattern[2:] for pattern in patterns if pattern.startswith("~/.") and pattern.count("/") == 1]
    starts = tuple(top + mark for top in tops for mark in ".-_~")
    names = (entry.path for entry in _list_first(home, None) if entry.name.startswith(starts))
    return map(Path, filter(_is_file_or_folder, names))


def _find_linked_from(store: Path, homes: Collection[str]) -> Iterator[Path]:
    """Find where the links in a store lead, as to a repository of dotfiles. A program or a whole home is no secret."""
    entries = _list_first(store, _MAX_ENTRIES)
    folders = (Path(each.path) for each in entries if each.is_dir(follow_symlinks=False))
    entries += [entry for folder in folders for entry in _list_first(folder, _MAX_ENTRIES // 10)]
    for link in (Path(entry.path) for entry in entries if entry.is_symlink()):
        target = Path(os.path.realpath(link))
        is_in_a_home = any(Path(os.path.realpath(home)) in target.parents for home in homes)
        is_data = os.path.isfile(target) and not os.access(target, os.X_OK)  # noqa: PTH113
        if is_data or (link.parent == store and is_in_a_home and os.path.isdir(target)):  # noqa: PTH112
            yield target


def _list_first(folder: Path, limit: int | None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(islice(entries, limit))
    except OSError:
        return []


def _is_file_or_folder(name: str) -> bool:
    """Tell whether a path is a file or a folder. A variable may name /dev/null, to turn its file off."""
    return Path(name).is_file() or Path(name).is_dir()


def _read_path_variable(variable: str) -> list[str]:
    return [each for each in os.environ.get(variable, "").split(os.pathsep) if each.startswith("/")]
