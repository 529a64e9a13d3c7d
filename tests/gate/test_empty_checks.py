"""A check that passes without running a test."""

import sys


def test_it_is_a_problem_in_doctor_and_a_caveat_in_the_receipt(project):
    project.commit({"test_a.py": "import pytest\n\ndef test_a():\n    pytest.skip('no database')\n"})
    project.checks(f"{sys.executable} -B -m pytest -p no:cacheprovider", exclusive=["alone"])
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.configure(workspace={"pass_env": ["PYTEST_*"]})
    project.add("api")

    doctor = project.harness("doctor")
    project.run()

    assert doctor.code == 1 and "run no test" in doctor.out
    assert project.receipt("api")["caveats"] == ["The check tests passed, but ran no test."]
