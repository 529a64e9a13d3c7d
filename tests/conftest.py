import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.binaries import need  # noqa: E402
from tests.support.cluster import use_postgres  # noqa: E402
from tests.support.overlap import board  # noqa: E402, F401
from tests.support.pair import pair  # noqa: E402, F401
from tests.support.project import Project  # noqa: E402
from tests.support.suite import suite  # noqa: E402, F401
from trials import postgres as postgresql  # noqa: E402


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgresql"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as `fast` each test that needs no repository or folder. Those go last, so that the workers end together."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if set(item.fixturenames) <= {*given, "monkeypatch"} and not item.get_closest_marker("slow"):
            item.add_marker("fast")
    items.sort(key=lambda item: item.get_closest_marker("fast") is not None)


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(scope="session")
def postgres():
    need(postgresql.programs(), "PostgreSQL's server")
    server = postgresql.Server()
    yield server
    server.close()


@pytest.fixture
def new_repository(tmp_path, database, request):
    """A repository with no commit and no policy."""
    project = Project(tmp_path)
    if database == "postgresql":
        use_postgres(project, request.getfixturevalue("postgres"))
    yield project
    project.close()


@pytest.fixture
def project(new_repository):
    """A repository with a committed policy, a builder that writes TASK.txt, and a reviewer that approves."""
    return new_repository.adopt()


@pytest.fixture
def contained(new_repository):
    """The same, with the sandbox as it is by default."""
    new_repository.adopt().contain()
    return new_repository
