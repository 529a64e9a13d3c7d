"""Loose objects and refs are packed, and nothing is pruned."""

import os

from harness.scheduler import maintenance
from tests.support.project import eventually, write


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


def do_chores_often():
    maintenance._EVERY = 0.1


def test_a_busy_run_packs_thousands_of_objects_under_a_builder_that_goes_on_using_them(project):
    pause = project.pause()
    project.add("slow", builds=f"{pause.script}git log --patch > /dev/null && {write('slow.txt')}")
    project.edit({str(number): str(number) for number in range(6800)}, drafts := project.root / "drafts")
    run = project.start_run(first=do_chores_often)
    pause.reached()

    project.git("hash-object", "-w", "--stdin-paths", input="\n".join(map(str, drafts.iterdir())))

    eventually(lambda: int(project.git("count-objects").split()[0]) < 6700)
    pause.release()
    assert run.finish().code == 0 and project.on_target("slow.txt") == "x"


def test_a_few_objects_wait_for_gc(project):
    project.add("one")
    project.run()
    before = len(loose(project))

    project.ok("gc")

    assert len(loose(project)) < before / 2 and project.ok("diff", "one").out
