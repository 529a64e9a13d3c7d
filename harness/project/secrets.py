"""Finds a project's secrets, and tells whether a commit would publish one."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from harness.model.base.documents import decode_lossily
from harness.model.base.env_files import parse_env_file
from harness.model.base.ids import Sha, digest
from harness.model.base.secrets import Secrets, find_plain_passwords, find_secrets, parse_settings
from harness.model.config.policy import Base, Policy
from harness.project.home import Home
from harness.system.git.history import find_files_holding
from harness.system.git.repository import Repository

_MAX_SETTINGS_BYTES = 2**18
_WITHHELD = f"[a secret, withheld as {digest(None):.8}]".encode()
"""Stands for a secret in work that is pushed before the gate has seen it. The gate takes it for one."""


def learn_from_policy(secrets: Secrets, policy: Policy, home: Home) -> None:
    """Learn the secrets in the environment and in the policy's variables, and the signing key."""
    webhook, named = policy.notify.webhook or "", policy.workspace.secrets
    secrets.exempt(name[1:] for name in named if name.startswith("!"))
    keys = [agent.key_env for agent in policy.agents.values() if agent.key_env]
    keys += [policy.embeddings.key_env] if policy.embeddings and policy.embeddings.key_env else []
    for variables in (os.environ, *list_env_tables(policy), {"WEBHOOK": webhook} if "://" in webhook else {}):
        secrets.learn(find_secrets(variables.items(), (*named, webhook[1:], *keys)))
    with suppress(OSError):
        secrets.learn({home.key.read_text(errors="replace"): "signing key"})


def list_env_tables(policy: Policy) -> list[dict[str, str]]:
    return [
        policy.workspace.env,
        *(each.env for each in policy.agents.values()),
        *(each.env for each in policy.service),
    ]


def learn_from_files(secrets: Secrets, files: Mapping[bytes, Path], repository: Repository, base: Base) -> None:
    """Learn the copied files' secrets, and the passwords that are plain words, unless the target uses that word."""
    variables = [
        pair
        for name, content in read_small_files(files).items()
        for pair in _parse_variables(name, decode_lossily(content))
    ]
    secrets.learn(find_secrets(variables, base.policy.workspace.secrets))
    words = find_plain_passwords([*variables, *os.environ.items()])
    secrets.learn(
        {word: name for word, name in words.items() if not _has_text(repository, base.trusted, word.encode())}
    )


def read_small_files(files: Mapping[bytes, Path]) -> dict[bytes, bytes]:
    """Return the content of the files that are small enough to be settings."""
    return {name: path.read_bytes() for name, path in files.items() if path.stat().st_size < _MAX_SETTINGS_BYTES}


def find_added_secrets(
    repository: Repository, secrets: Secrets, target: Sha, commit: Sha, paths: Sequence[str]
) -> dict[str, str]:
    """Map each path whose name or content holds a secret that the target does not to the secret's name."""
    forms = {form: name for form, name in secrets.forms.items() if b"\n" not in form and b"\0" not in form}
    forms[_WITHHELD] = f"now marked {_WITHHELD.decode()}"
    suspects = find_files_holding(repository, commit, forms, paths)
    found: dict[str, str] = {}
    for form, name in forms.items():
        places = find_files_holding(repository, commit, [form], suspects) if suspects else []
        places += [path for path in paths if form in path.encode() and not repository.objects.find(f"{target}:{path}")]
        if places and not _has_text(repository, target, form):
            found |= {path: name for path in places if repository.objects.find(f"{commit}:{path}")}
    return found


def has_leak_in_history(
    repository: Repository, secrets: Secrets, commit: Sha, base: Sha, copied: Set[str] = frozenset()
) -> bool:
    """Tell whether any commit since `base` adds a secret or a `copied` file, or has a secret in its message."""
    commits = repository.objects.read_commits(base, commit)
    for each in commits:
        paths = repository.changed(base, each)
        if not copied.isdisjoint(paths) or find_added_secrets(repository, secrets, base, each, paths):
            return True
    texts = b"\n".join(commits.values())
    return any(form in texts and not _has_text(repository, base, form) for form in secrets.forms)


def make_shareable(repository: Repository, secrets: Secrets, commit: Sha, base: Sha) -> Sha:
    """Return the work as it may leave this machine. If it adds a secret, that is a copy, and the original stays."""

    def withheld(data: bytes) -> bytes:
        for form in secrets.forms:
            data = data.replace(form, _WITHHELD)
        return data

    if not has_leak_in_history(repository, secrets, commit, base):
        return commit
    repository.objects.point(f"refs/harness/private/{commit[:12]}", commit)
    tree = repository.objects.tree(commit)
    for path in find_added_secrets(repository, secrets, base, commit, repository.changed(base, commit)):
        content = withheld(repository.git.run("cat-file", "blob", f"{commit}:{path}"))
        files = {path: None} | {withheld(path.encode()).decode(): content}
        tree = repository.with_files(tree, files, f"{repository.objects.entry(commit, path)[0]:o}")
    return repository.commit(tree, [base], "Work, less its secrets")


def _parse_variables(name: bytes, text: str) -> Iterator[tuple[str, str]]:
    yield from parse_env_file(text)
    yield from parse_settings(text)
    if name.lower().endswith((b".yml", b".yaml")):
        yield from _parse_yaml_settings(text)


def _parse_yaml_settings(text: str) -> Iterator[tuple[str, str]]:
    """Yield each key that has a plain value, at any depth, up to the first mistake in the file."""
    import yaml

    with suppress(yaml.YAMLError):
        tokens = (token for token in yaml.scan(text) if not isinstance(token, yaml.AnchorToken | yaml.TagToken))
        for (key, colon), (_, value) in pairwise(pairwise(tokens)):
            match key, colon, value:
                case yaml.ScalarToken(value=name), yaml.ValueToken(), yaml.ScalarToken(value=content):
                    yield name, content.strip()


@lru_cache(maxsize=256)
def _has_text(repository: Repository, commit: Sha, text: bytes) -> bool:
    return bool(find_files_holding(repository, commit, [text]))
