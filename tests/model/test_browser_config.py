import pytest
import tomlkit

from harness.model.base.errors import BadInput
from harness.model.config.policy import read_policy

OPEN = {"open": "/"}


def check(*flows):
    flows = [{"name": "flow", "steps": steps} for steps in flows]
    return {"name": "site", "browser": {"server": [{"name": "web", "start": "serve"}], "flow": flows}}


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (check([OPEN, {"clik": "Go"}]), 'did you mean "click"'),
        (check([OPEN, {"fill": "Name"}]), "`fill` needs `with`"),
        (check([OPEN, {"click": "Go", "see": "Gone"}]), "exactly one of"),
        (check([OPEN, {"see": "Go", "status": 500}]), "`status` does not go with `see`"),
        (check([{"click": "Go"}]), "must begin with"),
        (check([{"open": "https://example.com"}]), "is not a path"),
        (check(), "flow"),
        (check([OPEN]) | {"run": "true"}, "either `run` or `browser`"),
    ],
)
def test_a_check_that_makes_no_sense_is_refused(declared, words):
    with pytest.raises(BadInput) as refusal:
        read_policy(tomlkit.dumps({"check": [declared]}).encode())

    assert words in f"{refusal.value.message} {refusal.value.hint}"
