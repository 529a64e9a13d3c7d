"""Reads from the target what is protected on it."""

import stat
from functools import cache
from pathlib import Path

from harness.model.config.policy import Base
from harness.model.gate.programs import Entry
from harness.model.gate.protection import Protection, find_protection
from harness.system.git.command import decode_output
from harness.system.git.repository import Repository


def read_protection(repository: Repository, base: Base) -> Protection:
    @cache
    def look_up(path: str) -> Entry | None:
        mode, content = repository.objects.entry(base.trusted, path)
        if stat.S_ISLNK(mode):
            return Entry("link", repository.git.text("cat-file", "blob", f"{base.trusted}:{path}"))
        return Entry("file", decode_output(content)) if content is not None else Entry("folder") if mode else None

    tops = [str(top := repository.top)]
    if top.is_relative_to(Path.home()):
        tops += [f"{home}/{top.relative_to(Path.home())}" for home in ("~", "$HOME", "${HOME}")]
    return find_protection(base.policy, look_up, tops)
