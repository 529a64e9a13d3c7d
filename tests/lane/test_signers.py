"""Whose signature counts for a landing, as keys are added, retired and revoked."""

import base64
import json

import pytest

from harness.lane.receipts.envelope import parse_envelope, sign_statement
from harness.lane.receipts.keys import load_key
from harness.project.home import Home
from tests.lane.test_receipts import NOTES, attach, reasons

UNTRUSTED = "not signed by a trusted key"


def use_key(project, name):
    project.env["HARNESS_HOME"] = str(project.root / name)
    return project.ok("key").out.strip()


def land(project, task):
    project.add(task)
    project.run()


@pytest.fixture
def rotated(project):
    """One landing by an old laptop, and then a new laptop's key in its place."""
    project.first, project.old = project.tip, project.policy["signers"][0]
    land(project, "api")
    project.configure(signers=[use_key(project, "new-laptop")])
    return project


def test_a_retired_key_verifies_what_it_signed_until_it_is_revoked(rotated):
    land(rotated, "docs")

    assert "2 landings verified" in rotated.ok("verify").out
    rotated.ok("receipt", "api")
    landing = rotated.git("rev-parse", "main~2")
    rotated.ok("verify", f"{rotated.first}..{landing}", "--strict")

    rotated.configure(revoked=[rotated.old])

    assert reasons(rotated).count(UNTRUSTED) == 1
    assert UNTRUSTED in reasons(rotated, f"{rotated.first}..{landing}")
    rotated.configure(signers=[rotated.old])
    rotated.refused("key.revoked", "run", env={"HARNESS_HOME": str(rotated.home)})


def test_a_retired_key_signs_nothing_new_even_on_a_base_that_lists_it(rotated):
    retired = rotated.tip
    rotated.git("reset", "-q", "--hard", "main^")
    use_key(rotated, rotated.home.name)
    land(rotated, "late")
    rotated.git("branch", "late")
    rotated.git("reset", "-q", "--hard", retired)

    assert UNTRUSTED in reasons(rotated, "late") and UNTRUSTED in reasons(rotated, "main..late")
    rotated.git("merge", "-q", "--no-edit", "late")
    assert UNTRUSTED in rotated.harness("receipt", "late").out


def test_listing_a_key_later_does_not_verify_what_it_signed_before(project):

    land(project, "api")
    statement = parse_envelope(project.git("notes", NOTES, "show", "main").encode()).statement
    intruder = use_key(project, "intruder")
    attach(project, sign_statement(statement, load_key(Home(project.root / "intruder"))).envelope.decode())
    project.configure(signers=[intruder])

    assert UNTRUSTED in reasons(project)


def test_an_envelope_that_another_tool_co_signed_in_url_safe_base64_verifies(project):
    land(project, "api")
    envelope = json.loads(project.git("notes", NOTES, "show", "main"))

    def url_safe(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    [own] = envelope["signatures"]
    envelope["payload"] = url_safe(base64.b64decode(envelope["payload"]))
    theirs = {"sig": url_safe(b"\xfb\xff" * 32)}
    envelope["signatures"] = [theirs, own | {"sig": url_safe(base64.b64decode(own["sig"]))}]
    attach(project, json.dumps(envelope))

    project.ok("verify", "--strict")
