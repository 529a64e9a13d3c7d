"""The receipt format: an in-toto Statement in a DSSE envelope.

These models are separate from the ledger's records, because receipts are read on other machines by other
versions. Readers ignore fields that they do not know.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import Digest, Sha

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class _Open(Model):
    """A model that ignores unknown fields, which a later version may have written."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True)


class Party(_Open):
    name: str
    family: str
    kind: str


class Contained(_Open):
    sandbox: str | None = Field(description="Null if it ran with the owner's rights.")
    network: bool
    memory: int | None = Field(description="In bytes.")
    cpus: int | None
    why: str | None = Field(None, description="Why there was no sandbox, where the policy would have used one.")


class Repair(_Open):
    source: str
    text: str


class Rejection(_Open):
    by: str
    why: str | None
    candidate: Sha | None


class TaskEvidence(_Open):
    id: Exact
    title: str
    criteria: tuple[str, ...]
    assignment: Digest
    candidate: Sha
    built_on: Sha
    stacked_on: tuple[Exact, ...] = Field((), description="The tasks that it was built on before they had landed.")
    builders: tuple[Party, ...]
    package: Digest | None
    rounds: int
    cost_usd: float | None
    unpriced_attempts: int
    containment: Contained | None = Field(None, description="Of the attempt that gave the candidate.")
    repairs: tuple[Repair, ...] = Field((), description="What it was last sent back for, oldest first.")
    issue: int | None = None
    caveats: tuple[str, ...] = Field((), description="What was left out or cut short when its work was saved.")
    rejections: tuple[Rejection, ...] = Field((), description="The owner's, oldest first.")


class Acceptance(_Open):
    task: Exact
    by: str = Field(description="An agent, `owner`, or `landed` for a side that had landed already.")


class ContractEvidence(_Open):
    id: Exact
    version: str
    digest: Digest
    producer: Exact
    consumers: tuple[Exact, ...]
    acceptances: tuple[Acceptance, ...]
    open_questions: tuple[str, ...] = ()


class Attachment(_Open):
    kind: str = Field(description="`screenshot` or `trace`.")
    name: str
    digest: Digest


class TestCounts(_Open):
    passed: int
    failed: int = Field(description="Each of these fails on the base too.")
    skipped: int
    known_failures: tuple[str, ...] = Field((), description="The first 20 of those that failed.")
    flaky: tuple[str, ...] = Field((), description="Passed only on a rerun, and known to be flaky on the base.")
    unexplained: tuple[str, ...] = Field((), description="Passed only on a rerun, for no cause that was found.")


class TestsEvidence(_Open):
    check: str
    summary: str = Field(description="All of this in a line.")
    passed: int
    failed: int
    skipped: int
    is_compared: bool = Field(description="Whether tests that vanish were looked for.")
    new: dict[str, int] = Field(
        description="How many, without the change, `fails`, `unbuilt`, `passes`, `inseparable`."
    )
    examples: dict[str, str] = Field(description="The first 20 new tests, each with its kind.")
    removed: int
    caveats: tuple[str, ...] = ()


class RemovalEvidence(_Open):
    name: str
    why: str
    tests: tuple[str, ...]


class CheckEvidence(_Open):
    name: str
    command: str | tuple[str, ...]
    tree: Sha
    outcome: Literal["pass"]
    seconds: float
    log: Digest
    modified: tuple[str, ...]
    containment: Contained | None = None
    exhibits: tuple[Attachment, ...] = Field((), description="What a browser check left.")
    pin: str | None = Field(None, description="The design that its pages were compared with: name, version and digest.")
    tests: TestCounts | None = Field(None, description="As its runner reported them.")


class Remark(_Open):
    severity: str
    text: str
    path: str | None
    line: int | None


class Share(_Open):
    count: int
    of: int
    low: float
    high: float


class Measured(_Open):
    at: float
    caught: Share
    false_alarms: Share
    unanswered: int


class ReviewEvidence(_Open):
    reviewer: Party
    subject: Digest
    verdict: Exact
    summary: str | None
    findings: tuple[Remark, ...]
    package: Digest | None
    model: str | None
    protected: tuple[str, ...]
    overrules: bool
    prompt: Digest | None = None
    accepted_removals: tuple[str, ...] = ()
    risks: tuple[str, ...] = Field((), description="The risk rules that the owner was shown.")
    measured: Measured | Literal["unmeasured"] = Field("unmeasured", description="With this model and prompt.")
    containment: Contained | None = None


class ChangesetEvidence(_Open):
    subject: Digest
    tasks: tuple[TaskEvidence, ...]
    contracts: tuple[ContractEvidence, ...]
    checks: tuple[CheckEvidence, ...] = Field(description="Run on this changeset before its review.")
    reviews: tuple[ReviewEvidence, ...]
    weakened_tests: tuple[str, ...] = Field((), description="Those that it seems to delete or skip.")
    opaque_files: tuple[str, ...] = Field((), description="Binary and LFS files, whose content no diff shows.")
    tests: tuple[TestsEvidence, ...] = Field((), description="For each check with a report.")
    removals: tuple[RemovalEvidence, ...] = Field((), description="Tests that were declared to go, and accepted.")


class LedgerHead(_Open):
    seq: int
    hash: Digest


class Evidence(_Open):
    harness: str
    issued_at: Exact
    dispatcher: str | None = Field(None, description="Who ran harness, by git's user.name.")
    target: Exact
    base: Sha
    policy: Digest
    ledger: LedgerHead
    approvals_required: int
    changesets: tuple[ChangesetEvidence, ...]
    checks: tuple[CheckEvidence, ...] = Field(description="Run on the landed tree.")
    chain: tuple[Sha, ...] = Field((), description="For a linear train, the trees between the base and the subject.")
    caveats: tuple[str, ...] = Field(description="What was not checked.")
    replaces: tuple[Digest, ...] = Field((), description="The receipts that these changes had before a rebase.")


class TreeDigest(_Open):
    git_tree: Sha = Field(alias="gitTree")


class Subject(_Open):
    name: Exact
    digest: TreeDigest


class Statement(_Open):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: tuple[Subject]
    predicate_type: Literal["urn:git-harness:receipt:v1"] = Field(alias="predicateType")
    predicate: Evidence

    @property
    def tree(self) -> Sha:
        return self.subject[0].digest.git_tree


def make_statement(tree: Sha, evidence: Evidence) -> Statement:
    return Statement(
        type="https://in-toto.io/Statement/v1",
        subject=(Subject(name=evidence.target, digest=TreeDigest(git_tree=tree)),),
        predicate_type="urn:git-harness:receipt:v1",
        predicate=evidence,
    )


class Signature(_Open):
    keyid: str | None = None
    sig: str


class Envelope(_Open):
    payload_type: str = Field(alias="payloadType")
    payload: str
    signatures: tuple[Signature, ...]
