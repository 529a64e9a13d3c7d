"""Loads this machine's signing key. It stays in the home, and is never handed to a child process."""

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import POLICY_FILE
from harness.model.config.policy import Base
from harness.model.config.signers import encode_signer
from harness.project.home import Home
from harness.system.process.files import write_atomically
from harness.system.process.lock import Lock


def load_key(home: Home) -> Ed25519PrivateKey:
    """Load this machine's key, and create it on first use."""
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with Lock.wait_for(home.locks / "key"):
        if not home.key.exists():
            pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            write_atomically(home.key, Ed25519PrivateKey.generate().private_bytes(*pem), durable=True)
    try:
        key = serialization.load_pem_private_key(home.key.read_bytes(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        hint = "restore it, or move it away and run `harness init` to make and list a new one"
        raise Broken("key.unreadable", f"{home.key} is not an unencrypted Ed25519 key.", hint)
    return key


def format_signer(key: Ed25519PrivateKey) -> str:
    """Return the public key as a policy lists it."""
    return encode_signer(key.public_key().public_bytes_raw())


def load_listed_key(home: Home, base: Base) -> Ed25519PrivateKey:
    """Load this machine's key. Raise unless the policy trusts it, since `verify` would refuse what it signs."""
    key = load_key(home)
    if format_signer(key) in base.policy.revoked:
        message = f"this machine's key is revoked in {base.target}:{POLICY_FILE}."
        raise Refused("key.revoked", message, f"move {home.key} away; `harness init` then makes and lists a new one")
    if format_signer(key) not in base.policy.signers:
        message = f"this machine's key is not among the signers in {base.target}:{POLICY_FILE}."
        raise Refused("key.not-listed", message, f"`harness init` adds it; then commit {POLICY_FILE}")
    return key
