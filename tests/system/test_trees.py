"""What is compared and merged in process must be what git itself would answer."""

import random

from harness.system.git.repository import Repository

PATHS = ["a", "b", "a.b", "a/x", "a/y", "a/deep/x", "a/deep/y", "b/x", "c/x", "c/y", "c-d", "é/x"]


def edited(chance, files):
    files = dict(files)
    for _ in range(chance.randint(1, 3)):
        path, other = chance.sample(PATHS, 2)
        if chance.random() < 0.2:
            old, new = chance.sample(["a/", "a/deep/", "c/", "new/"], 2)
            changes = {name: None for name in files if name.startswith(old)}
            changes |= {new + name.removeprefix(old): files[name] for name in changes}
        elif path in files and chance.random() < 0.5:
            changes = {path: None} | ({other: files[path]} if chance.random() < 0.5 else {})
        else:
            changes = {path: (chance.choice(["100644", "100644", "100755", "120000"]), chance.choice("123456"))}
        for name, file in changes.items():
            files = {k: v for k, v in files.items() if not (f"{k}/".startswith(f"{name}/") or name.startswith(f"{k}/"))}
            files |= {name: file} if file else {}
    return files


def test_changed_paths_and_unions_agree_with_git(project):
    chance, cases, stream = random.Random(1), range(300), []
    for case in cases:
        base = edited(chance, edited(chance, edited(chance, {"README": ("100644", "0")})))
        for side, files in {"base": base, "ours": edited(chance, base), "theirs": edited(chance, base)}.items():
            stream += [f"commit refs/heads/{side}{case}", "committer a <a@example.com> 0 +0000", "data 0"]
            stream += [] if side == "base" else [f"from refs/heads/base{case}", "deleteall"]
            stream += [f"M {mode} inline {path}\ndata 40\n{text * 40}" for path, (mode, text) in files.items()]
    project.git("fast-import", "--quiet", input="\n".join(stream) + "\n")
    by_git, in_process, merged = Repository.at(project.path), Repository.at(project.path).objects, 0
    in_process.warm()

    for case in cases:
        base, ours, theirs = (in_process.find(f"{side}{case}") for side in ("base", "ours", "theirs"))
        assert in_process.changed(ours, theirs) == by_git.changed(ours, theirs), case
        if union := in_process.union(base, ours, theirs):
            assert union == project.git("merge-tree", "--write-tree", ours, theirs), case
            merged += 1
    assert 50 < merged < 250
