from harness.system.git.history import list_subjects
from harness.system.git.repository import Repository


def test_the_latest_subjects_are_found_without_reading_all_of_history(project):
    first = project.tip
    for number in range(30):
        project.git("commit", "--allow-empty", "-m", f"Change {number}")
    (project.path / ".git/objects" / first[:2] / first[2:]).unlink()

    assert list_subjects(Repository.at(project.path), project.tip, 1) == ("Change 29",)
