import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.pair import pair  # noqa: E402, F401
from tests.support.project import Project  # noqa: E402


@pytest.fixture
def new_repository(tmp_path):
    """A repository with no commit and no policy."""
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def project(new_repository):
    """A repository with a committed policy, a builder that writes TASK.txt, and a reviewer that approves."""
    return new_repository.adopt()
