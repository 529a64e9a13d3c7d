"""Very large files, and very many."""

from tests.support.project import write


def test_a_very_large_file_is_listed_unread_and_one_that_a_forge_would_refuse_goes_to_the_owner(project):
    project.checks("true")
    project.add("huge", builds=write("a.txt", "small") + "yes 'a line of text' | head -c 106000000 > dump.txt")

    project.run(code=1)

    task, [prompt] = project.task("huge"), project.prompts("huge", "review")
    assert task["state"] == "parked" and "dump.txt (101 MiB)" in task["reason"]
    assert "dump.txt (101 MiB)" in prompt and "+small" in prompt
    assert max(file.stat().st_size for file in project.path.glob(".git/harness/**/*") if file.is_file()) < 2**21
    project.ok("approve", "huge")
    project.run()
    assert "dump.txt (101 MiB)" in " ".join(project.receipt("huge")["caveats"])


def test_files_that_are_large_only_together_are_not_read_whole_either(project):
    project.checks("true")
    project.add("many", builds="for n in 1 2 3 4 5; do yes $n-is-a-line-of-text | head -c 9000000 > $n.csv; done")

    project.run()

    assert max(file.stat().st_size for file in project.path.glob(".git/harness/**/*") if file.is_file()) < 2**21
    assert all(f"{n}.csv" in project.prompts("many", "review")[0] for n in range(1, 6))


def test_the_list_of_very_many_new_files_is_cut_to_fit_with_its_count(project):
    project.checks("true")
    project.add("many", builds=f"mkdir data; seq -f 'data/%g-{'n' * 200}' 3000 | xargs touch")

    project.run()

    assert "of 3,000 changed files" in project.prompts("many", "review")[0]
    assert len(project.git("ls-tree", "main:data").splitlines()) == 3000
