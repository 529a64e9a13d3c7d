"""A contract whose producer is a real HTTP service."""

import pytest

from tests.support.pair import CLIENT, HTTP, server
from tests.support.project import write


@pytest.fixture
def served(pair):
    pair.contracts["orders"] |= {"produce": None, "consume": None, "http": HTTP | {"timeout": "3s"}}
    pair.script("api", builds=write("api.py", server()))
    pair.script("ui", builds=write("ui.py", CLIENT))
    pair.configure(limits={"repairs": 0})
    return pair


def test_the_real_consumer_is_run_against_the_real_producer(served):
    served.configure(workspace={"env": {"http_proxy": "http://127.0.0.1:9"}})

    served.run()

    log = served.ok("artifact", served.show("api")["checks"][1]["log"]).out
    assert '< 200 {"total": 990}' in log and "> GET /orders/0\n< 404" in log and "owes 990" in log
    assert "`GET /orders/0` must give 404" in served.prompts("api")[0]
    served.ok("contract", "check")


@pytest.mark.parametrize(
    ("producer", "told"),
    [
        (server(found={"total": "9.90"}), "the reply to GET /orders/1 breaks the schema"),
        (server(missing=(200, None)), "GET /orders/0 answered 200, where the contract says 404"),
        (server(missing=(404, {"message": "no"})), "'error' is a required property"),
        ("raise SystemExit('no port')", "exited 1 before it was ready"),
        ("import time; time.sleep(60)", "did not answer /orders/1 in 3s"),
    ],
    ids=["schema", "status", "stated failure", "crash", "never ready"],
)
def test_a_producer_that_does_not_answer_as_stated_is_the_one_sent_back(served, producer, told):
    served.script("api", builds=write("api.py", producer))

    served.run(code=1)

    assert told in served.task("api")["reason"] and served.show("ui")["findings"] == []


def test_a_consumer_that_cannot_use_the_real_replies_is_the_one_sent_back(served):
    served.script("ui", builds=write("ui.py", CLIENT.replace('"total"', '"sum"')))

    served.run(code=1)

    assert "KeyError" in served.show("ui")["findings"][0]["output"] and served.show("api")["findings"] == []
    assert "against the real producer" in served.harness("contract", "check", "orders").out


@pytest.mark.parametrize(
    ("error", "change"),
    [
        ("plan.invalid", {"consume": None, "requests": [{"path": "/", "status": 404}]}),
        ("plan.invalid", {"requests": [{"path": "/", "headers": {"X-Name": "Zoë"}}]}),
        ("contract.bad-example", {"requests": [{"path": "/", "expect": {"total": "9"}}]}),
    ],
)
def test_terms_that_could_not_be_tried_or_met_are_refused(served, error, change):
    served.contracts["orders"] |= {"consume": "false", "http": HTTP | change}

    served.refused(error, "plan", served.plan_file, code=2)
