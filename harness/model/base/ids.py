"""Defines the id types and well-known names, and the hash that most ids are made with."""

import hashlib
import json
from typing import NewType

TaskId = NewType("TaskId", str)
ContractId = NewType("ContractId", str)
ClaimId = NewType("ClaimId", str)
OperationId = NewType("OperationId", str)
Sha = NewType("Sha", str)
"""A git object name."""
Digest = NewType("Digest", str)
"""A SHA-256, in hex."""

POLICY_FILE = "harness.toml"
CONTRACTS_FOLDER = ".harness/contracts"
PREVIEW_BRANCH = "harness/next"
DASHBOARD_TOKEN = "HARNESS_SERVE_TOKEN"
SOCKET_VARIABLE = "HARNESS_SOCKET"
FORGE_TOKENS = (
    *("HARNESS_FORGE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    *("GITEA_TOKEN", "FORGEJO_TOKEN"),
)
FORGE_LIMIT = 100 * 2**20
"""Bytes. GitHub refuses a push that holds a larger file, and every later push of that history."""
RECEIPT_TRAILER = "Harness-Receipt"
TASK_TRAILER = "Harness-Task"


def to_canonical_json(value: object) -> str:
    """Return JSON with sorted keys and no spaces, so that equal values give equal text."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest_bytes(data: bytes) -> Digest:
    return Digest(hashlib.sha256(data).hexdigest())


def digest(value: object) -> Digest:
    """Return the SHA-256 of a value's canonical JSON."""
    return digest_bytes(to_canonical_json(value).encode())


def hash_claim_token(token: str) -> ClaimId:
    """Return the id of the claim that this token proves.

    The ledger holds only the id, so reading the ledger does not let anyone write as the holder.
    """
    return ClaimId(digest(token)[:16])


def make_lease_name(host: str) -> str:
    """Return the name of a host's lease."""
    return f"host-{host}"
