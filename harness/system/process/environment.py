"""Chooses the variables that a child inherits: an allow-list, with no way back into the owner's checkout."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from harness.model.base.ids import FORGE_TOKENS

_ALWAYS = (
    *("HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "XDG_*_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("CODEX_CA_CERTIFICATE", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "NIX_SSL_CERT_FILE", "PIP_CERT"),
    *("CARGO_HTTP_CAINFO", "DENO_CERT", "DENO_TLS_CA_STORE", "NODE_USE_SYSTEM_CA", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
    *("NO_PROXY", "no_proxy", "NODE_USE_ENV_PROXY"),
    # Which version a shim runs.
    *("ASDF_*_VERSION", "MISE_*_VERSION", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "JENV_VERSION"),
    *("RUSTUP_TOOLCHAIN", "GOTOOLCHAIN", "MISE_TRUSTED_CONFIG_PATHS"),
)
_PROXIES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY", "CARGO_HTTP_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "ftp_proxy"),
)
_REGISTRIES = (
    *("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_NO_INDEX", "PIP_CONFIG_FILE"),
    *("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX_STRATEGY", "UV_CONFIG_FILE"),
    *(f"NPM_CONFIG_{name}" for name in ("REGISTRY", "USERCONFIG", "CAFILE")),
    *(f"npm_config_{name}" for name in ("registry", "userconfig", "cafile")),
    *("YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY", "BUN_CONFIG_REGISTRY"),
    *("CARGO_REGISTRIES_*_INDEX", "RUSTUP_DIST_SERVER", "PUB_HOSTED_URL", "HEX_MIRROR"),
)
"""Without these, a tool asks the public registry for a private package."""
_TOOLCHAINS = (
    *("ASDF_DIR", "ASDF_DATA_DIR", "ASDF_CONFIG_FILE", "MISE_*_DIR", "MISE_GLOBAL_CONFIG_FILE", "PROTO_HOME"),
    *("NVM_DIR", "FNM_DIR", "VOLTA_HOME", "NODENV_ROOT", "PNPM_HOME", "COREPACK_HOME", "BUN_INSTALL", "DENO_DIR"),
    *("PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR", "PIPX_HOME", "POETRY_HOME", "MAMBA_ROOT_PREFIX"),
    *("GOROOT", "GOPATH", "GOMODCACHE", "GOENV", "GOENV_ROOT", "CARGO_HOME", "RUSTUP_HOME"),
    *("JAVA_HOME", "JENV_ROOT", "SDKMAN_DIR", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "GRADLE_USER_HOME"),
    *("RBENV_ROOT", "GEM_HOME", "GEM_PATH", "COMPOSER_HOME", "DOTNET_ROOT", "NUGET_PACKAGES", "MIX_HOME", "HEX_HOME"),
    *("ANDROID_HOME", "ANDROID_SDK_ROOT", "ANDROID_NDK_HOME", "FLUTTER_ROOT", "PUB_CACHE", "SDKROOT", "DEVELOPER_DIR"),
    *("GHCUP_INSTALL_BASE_PREFIX", "STACK_ROOT", "OPAMROOT", "VCPKG_ROOT", "CONAN_HOME", "PLAYWRIGHT_BROWSERS_PATH"),
)
"""Where tools are installed. Like PATH, each is a list of folders."""


def select_inherited(also: Iterable[str], checkouts: Iterable[Path]) -> dict[str, str]:
    """Return the allowed variables, and those that `also` names, which may hold wildcards.

    PATH, and any toolchain's variable that `also` does not name, lose the folders that are in `checkouts`. A virtual
    environment in the owner's checkout would import the owner's files, not the tree being tested.
    """
    allowed = (*_ALWAYS, *_PROXIES, *_REGISTRIES, *also)
    inside = tuple(f"{os.path.realpath(each).rstrip('/')}/" for each in checkouts)

    def is_inside(folder: str) -> bool:
        return bool(inside) and folder.startswith("/") and f"{os.path.realpath(folder)}/".startswith(inside)

    def keep_outside(folders: str) -> list[str]:
        return [each for each in folders.split(os.pathsep) if not is_inside(each)]

    env = {}
    for name, value in os.environ.items():
        if _is_among(name, allowed):
            env[name] = value
        elif _is_among(name, _TOOLCHAINS) and (folders := keep_outside(value)):
            env[name] = os.pathsep.join(folders)
    path = [folder for folder in keep_outside(os.environ.get("PATH", os.defpath)) if folder.startswith("/")]
    # Some version managers put a link there for each shell, and a sandbox has a /run of its own.
    path = [os.path.realpath(folder) if folder.startswith("/run/user/") else folder for folder in path]
    # Husky's hooks would slow, or refuse, each commit that an agent makes.
    return {"HUSKY": "0"} | env | {"PATH": os.pathsep.join(path), "GIT_TERMINAL_PROMPT": "0"}


def strip_passwords(env: Mapping[str, str], named: tuple[str, ...], *, is_offline: bool) -> dict[str, str]:
    """Take the passwords out of registries' addresses, and proxies away from a command that has no network.

    A variable that the policy has `named` stays as it is.
    """
    kept = dict(env)
    for name in (name for name in env if not _is_among(name, named)):
        if _is_among(name, _REGISTRIES):
            kept[name] = re.sub(r"(?<=://)[^/\s]*@", "", env[name])
        elif is_offline and name in _PROXIES:
            del kept[name]
    return kept


@cache
def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return name in patterns or any(fnmatchcase(name, each) for each in patterns if set(each) & set("*?["))


def strip_forge_tokens() -> dict[str, str]:
    """Return the whole environment but the forge's tokens, for a program of ours or the owner's."""
    return {name: value for name, value in os.environ.items() if name not in FORGE_TOKENS}
