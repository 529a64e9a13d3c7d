import base64
import hashlib
import json
import shutil
from pathlib import Path

import pytest
import tomlkit
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from securesystemslib.dsse import Envelope as DsseEnvelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from harness.model.config.signers import decode_signer

NOTES = "--ref=refs/notes/harness"


@pytest.fixture
def landed(project):
    project.start_of_range = project.tip
    project.add("api", criteria=["It serves"])
    project.run()
    project.ok("verify", "--strict")
    return project


def reasons(project, *arguments, **options):
    result = project.harness("verify", "--json", *arguments, **options)
    assert result.code == 1 and not result.json["ok"], result
    return " ".join(commit["reason"] for commit in result.json["commits"] if commit["result"] == "failed")


def recommit(project, *, tree="main^{tree}", parent="main^", message=None):
    """Replace the landing with one that differs as asked, and carry its receipt across."""
    envelope = project.git("notes", NOTES, "show", "main")
    message = message or project.git("log", "-1", "--format=%B")
    commit = project.git("commit-tree", tree, "-p", parent, "-m", message)
    project.git("reset", "-q", "--hard", commit)
    attach(project, envelope)


def attach(project, envelope):
    for target in ("main", "main^{tree}"):
        project.git("notes", NOTES, "add", "-f", "-m", envelope, target)


def test_a_receipt_is_a_dsse_envelope_that_binds_the_evidence_to_the_tree(landed):
    envelope = json.loads(landed.ok("receipt", "main", "--format", "envelope").out)
    payload = base64.b64decode(envelope["payload"])
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(landed.policy["signers"][0].removeprefix("ed25519:")))
    key.verify(
        base64.b64decode(envelope["signatures"][0]["sig"]),
        b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload),
    )

    statement = json.loads(payload)
    evidence, story = statement["predicate"], landed.show("api")
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"][0]["digest"] == {"gitTree": landed.git("rev-parse", "main^{tree}")}
    assert f"Harness-Receipt: {hashlib.sha256(payload).hexdigest()}" in landed.git("log", "-1", "--format=%B")
    assert evidence["base"] == landed.start_of_range
    assert evidence["policy"] == hashlib.sha256((landed.path / "harness.toml").read_bytes()).hexdigest()
    assert (
        evidence["ledger"]["hash"] == landed.ok("log", "--json").json["events"][evidence["ledger"]["seq"] - 1]["hash"]
    )
    [changeset] = evidence["changesets"]
    assert (changeset["tasks"][0]["candidate"], changeset["tasks"][0]["criteria"]) == (
        story["candidate"],
        ["It serves"],
    )
    assert changeset["reviews"][0]["subject"] == changeset["subject"]
    assert json.loads(landed.ok("artifact", changeset["tasks"][0]["package"][:12]).out) == landed.briefs("api")[0]
    assert evidence["checks"][0]["log"] == story["checks"][0]["log"]


def test_verify_fails_on_a_changed_tree(landed):
    landed.edit({"api.txt": "backdoor"})
    landed.git("-c", "notes.rewriteRef=refs/notes/harness", "commit", "-qa", "--amend", "--no-edit")

    assert "its receipt is for" in reasons(landed)


@pytest.mark.parametrize("fix_trailer", [False, True])
def test_verify_fails_on_an_edited_receipt(landed, fix_trailer):
    envelope = json.loads(landed.git("notes", NOTES, "show", "main"))
    payload = base64.b64decode(envelope["payload"]).replace(b"It serves", b"It is perfect")
    if fix_trailer:
        recommit(landed, message=f"Do api\n\nHarness-Receipt: {hashlib.sha256(payload).hexdigest()}")
    attach(landed, json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}))

    assert ("not signed by a trusted key" if fix_trailer else "edited") in reasons(landed)


@pytest.mark.parametrize("message", [None, "Without its trailer"])
def test_verify_fails_on_a_receipt_moved_to_another_tree(landed, message):
    recommit(landed, tree=landed.branch("other", {"evil.txt": "x"}) + "^{tree}", message=message)

    assert "its receipt is for" in reasons(landed)


def test_verify_fails_on_a_receipt_moved_to_another_base(landed):
    recommit(landed, parent=landed.git("commit-tree", "main^^{tree}", "-p", "main^", "-m", "Slipped in"))

    assert "it was tested on" in reasons(landed)


def test_verify_fails_on_a_missing_receipt_and_says_how_to_get_it(landed):
    landed.git("update-ref", "-d", "refs/notes/harness")

    assert "missing" in reasons(landed)
    assert "git fetch" in landed.harness("verify").out


@pytest.mark.parametrize("junk", ["not json", "{}", '{"payloadType": "x", "payload": "!", "signatures": []}'])
def test_junk_in_a_note_is_not_a_receipt_and_does_not_hide_one(landed, junk):
    envelope = landed.git("notes", NOTES, "show", "main")
    attach(landed, junk)
    assert "missing" in reasons(landed)

    attach(landed, f"{junk}\n{envelope}")

    landed.ok("verify")


def test_verify_fails_on_a_signer_that_the_range_added_for_itself(project):
    start, trusted = project.tip, project.policy["signers"][0]
    project.env["HARNESS_HOME"] = str(project.root / "intruder")
    intruder = project.ok("key").out.strip()
    project.configure(signers=[trusted, intruder])
    project.add("api")
    project.run()

    assert "not signed by a trusted key" in reasons(project, f"{start}..main")

    project.ok("verify", f"{start}..main", "--signer", intruder)
    project.git("switch", "-qc", "pull-request")
    project.git("branch", "-f", "main", start)
    assert "not signed by a trusted key" in reasons(project, "pull-request")


def test_only_strict_minds_a_commit_with_no_receipt(landed):
    landed.commit({"owner.txt": "mine"})

    landed.ok("verify")

    assert "1 commit with no receipt" in landed.harness("verify", "--strict").out
    assert landed.harness("verify", "--strict").code == 1
    landed.refused("receipt.missing", "receipt", "main")


def test_verifying_nothing_fails(project):
    project.commit({"owner.txt": "mine"})

    assert [project.harness("verify", *words).code for words in ([], ["main..main"])] == [1, 1]


def test_a_fresh_clone_fetches_the_receipts_and_needs_no_ledger_or_key(landed):
    clone = landed.root / "clone"
    landed.git("clone", "-q", landed.path, clone)
    stranger = {"cwd": clone, "env": {"HARNESS_HOME": str(landed.root / "stranger")}}
    assert "missing" in reasons(landed, "--no-fetch", **stranger)

    landed.ok("verify", "--strict", **stranger)

    assert "verified" in landed.ok("receipt", **stranger).out
    assert not (clone / ".git/harness").exists() and not (landed.root / "stranger").exists()


def test_a_squash_that_keeps_the_tree_and_the_base_still_verifies(landed):
    landed.git("reset", "-q", "--hard", landed.git("commit-tree", "main^{tree}", "-p", "main^", "-m", "Squashed"))

    landed.ok("verify", "--strict")


def test_a_run_refuses_to_start_with_an_unlisted_key_and_init_adds_it(project):
    project.commit({"harness.toml": "# Ours.\n" + tomlkit.dumps(project.policy)})
    project.env["HARNESS_HOME"] = str(project.root / "colleague")
    project.add("api")
    project.refused("key.not-listed", "run", project.plan_file)

    project.ok("init", "--yes")

    policy = (project.path / "harness.toml").read_text()
    assert policy.startswith("# Ours.") and len(tomlkit.loads(policy)["signers"]) == 2
    project.git("commit", "-qam", "Add a signer")
    project.run()
    assert (project.root / "colleague/key.pem").stat().st_mode & 0o077 == 0


def test_a_receipt_says_what_was_not_checked(project):
    project.configure(check=[], review={"approvals": 0})
    project.add("api")

    project.run()

    assert project.receipt("api")["caveats"] == [
        "No check was run on the landed tree.",
        "Model review is turned off by policy.",
    ]


def test_a_checked_out_branch_cannot_name_itself_the_target(project):
    origin, clone = project.path, project.root / "clone"
    project.git("clone", "-q", "-c", "user.name=N", "-c", "user.email=n@example.com", origin, clone)
    project.path, project.env["HARNESS_HOME"] = clone, str(project.root / "intruder")
    project.git("switch", "-qc", "pr")
    project.configure(target="pr", signers=[project.ok("key").out.strip()])
    project.add("api")
    project.run()
    shutil.rmtree(clone / ".git/harness")

    assert "not signed by a trusted key" in reasons(project, "HEAD")


def test_a_shallow_clone_is_told_what_it_lacks(landed):
    landed.git("clone", "-q", "--depth=1", landed.path.as_uri(), landed.root / "shallow")

    assert landed.harness("verify", "--json", cwd=landed.root / "shallow").json["next"] == "git fetch --unshallow"


def test_two_clones_share_their_receipts_as_the_manual_says(landed):
    manual = (Path(__file__).parents[2] / "docs/guides/verify-receipts.md").read_text()
    steps = [line.split()[1:] for line in manual.splitlines() if line.startswith("git ")]
    remote, second = landed.root / "remote.git", landed.root / "second"
    landed.git("clone", "-q", "--mirror", landed.path, remote)
    landed.git("clone", "-q", "-c", "user.name=N", "-c", "user.email=n@example.com", remote, second)
    landed.path, landed.tasks = second, {}
    landed.add("ui")
    landed.run()

    for step in steps:
        landed.git(*step)

    assert landed.ok("verify", "--strict", "--json", cwd=remote).json["summary"] == "2 landings verified"


def test_an_independent_implementation_verifies_the_envelope(project):
    project.add("api")
    project.run()
    envelope = project.ok("receipt", "--format", "envelope").out
    public = decode_signer(project.ok("key").out.strip())
    key = SSlibKey(hashlib.sha256(public).hexdigest(), "ed25519", "ed25519", {"public": public.hex()})

    assert list(DsseEnvelope.from_dict(json.loads(envelope)).verify([key], 1)) == [key.keyid]

    edited = DsseEnvelope.from_dict(json.loads(envelope))
    edited.payload += b" "
    with pytest.raises(VerificationError):
        edited.verify([key], 1)
