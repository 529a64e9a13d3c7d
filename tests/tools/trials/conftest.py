import pytest

from tests.support.suites import Suite


@pytest.fixture
def suite(new_repository):
    return Suite(new_repository)
