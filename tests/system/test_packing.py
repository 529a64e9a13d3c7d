"""Loose objects and refs are packed between runs, and nothing is pruned."""

import os


def loose(project):
    return list(project.path.glob(".git/objects/??/*")) + [
        ref for ref in project.path.glob(".git/refs/harness/**/*") if ref.is_file()
    ]


def test_a_run_packs_what_is_loose_and_keeps_even_an_old_object_that_nothing_reaches(project):
    stray = project.git("hash-object", "-w", "--stdin", input="a draft that the owner once staged")
    os.utime(project.path / ".git/objects" / stray[:2] / stray[2:], (0, 0))
    project.add("many", builds="for n in $(seq 120); do echo $n > $n.txt; done")

    project.run()

    assert [file.parent.name + file.name for file in loose(project)] in ([], [stray])
    assert project.git("cat-file", "blob", stray).startswith("a draft")
    project.add("next")
    project.run()
    project.git("fsck", "--full")
    project.ok("verify")


def test_a_few_objects_wait_for_gc(project):
    project.add("one")
    project.run()
    before = len(loose(project))

    project.ok("gc")

    assert len(loose(project)) < before / 2 and project.ok("diff", "one").out
