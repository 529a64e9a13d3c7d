"""What a failed command's output says that it lacked."""

import pytest

from harness.model.gate import refusals


@pytest.mark.parametrize(
    ("output", "is_so"),
    [
        ("mkdir: /a: Read-only filesystem", True),
        ("Error: EACCES: permission denied, mkdir '/a'", True),
        ("permission denied while trying to connect to the Docker daemon socket", False),
    ],
)
def test_a_refused_write_is_told_from_a_refused_docker(output, is_so):
    assert refusals.may_need_write(output) is is_so


@pytest.mark.parametrize(
    ("output", "package"),
    [
        ("ModuleNotFoundError: No module named 'yaml'", "yaml"),
        ("cannot load such file -- rspec/core (LoadError)", "rspec/core"),
        ("Error: Cannot find module './own.js'", None),
    ],
)
def test_a_missing_module_is_named_only_if_it_could_be_installed(output, package):
    assert refusals.lacks_module(output) and refusals.find_missing_package(output) == package
