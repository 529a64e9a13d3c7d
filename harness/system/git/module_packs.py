"""Packs unpublished commits of submodules into the outermost repository.

There they are under a ref like any other work, so a backup holds them and other machines can fetch them.
"""

from harness.model.base.ids import Sha
from harness.system.git.command import Git
from harness.system.git.repository import Repository

REFS = "refs/harness/modules"
SEEN = "refs/harness/seen"
"""In our copy of a submodule: the remote's branches, as a clone that a builder made had them."""
_FILE = "objects.pack"


def store(module: Repository, commit: Sha) -> None:
    """Pack what the submodule's remote lacks of this commit, if it lacks anything."""
    outer = module.outermost
    if _find(outer, commit):
        return
    if objects := module.git.run("rev-list", "--objects", commit, "--not", "--remotes", f"--glob={SEEN}"):
        pack = module.git.run("pack-objects", "--quiet", "--stdout", stdin=objects)
        tree = outer.with_files(outer.git.sha("mktree"), {_FILE: pack})
        outer.keep(outer.commit(tree, [], f"Commit {commit} of a submodule"), f"modules/{commit}")


def store_all(repository: Repository) -> None:
    """Pack every commit that is kept in our copies of its submodules, nested ones too."""
    for head in (repository.state / "modules").glob("*/HEAD"):
        module = Repository(head.parent, Git(head.parent), outer=repository)
        for commit in module.git.text("for-each-ref", "--format=%(objectname)", "refs/harness/kept").split():
            store(module, Sha(commit))
        store_all(module)


def load(module: Repository, commit: Sha) -> bool:
    """Unpack this commit into our copy of the submodule. Returns whether there was a pack of it."""
    outer = module.outermost
    if not ((holder := _find(outer, commit)) and (pack := outer.objects.file(holder, _FILE))):
        return False
    module.git.run("index-pack", "--stdin", stdin=pack)
    return True


def _find(outer: Repository, commit: Sha) -> str:
    return outer.git.text("for-each-ref", "--count=1", "--format=%(objectname)", f"{REFS}/{commit}")
