"""Writes and reads DSSE envelopes, signed with Ed25519."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from harness.model.base.documents import LARGEST
from harness.model.base.ids import Digest, digest_bytes
from harness.model.config.signers import decode_signer
from harness.model.records.receipt import PAYLOAD_TYPE, Envelope, Signature, Statement

_MOST_SIGNATURES = 16


@dataclass(frozen=True)
class Receipt:
    """A parsed envelope, whose signatures have not necessarily been verified."""

    envelope: bytes
    payload: bytes
    signatures: tuple[bytes, ...]
    statement: Statement

    @property
    def digest(self) -> Digest:
        return digest_bytes(self.payload)

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(task.id for changeset in self.statement.predicate.changesets for task in changeset.tasks)

    def signed_by(self, signers: Iterable[str]) -> str | None:
        """Return the first of these keys that signed the receipt, or None.

        Each key is tried, since `keyid` is only a hint and is not signed.
        """
        for signer in signers:
            for signature in self.signatures:
                try:
                    Ed25519PublicKey.from_public_bytes(decode_signer(signer)).verify(
                        signature, _encode_for_signing(self.payload)
                    )
                except InvalidSignature:
                    continue
                return signer
        return None


def sign_statement(statement: Statement, key: Ed25519PrivateKey) -> Receipt:
    payload = statement.model_dump_json().encode()
    signature = key.sign(_encode_for_signing(payload))
    keyid = digest_bytes(key.public_key().public_bytes_raw())
    signatures = (Signature(keyid=keyid, sig=base64.b64encode(signature).decode()),)
    envelope = Envelope(payload_type=PAYLOAD_TYPE, payload=base64.b64encode(payload).decode(), signatures=signatures)
    return Receipt(envelope.model_dump_json().encode(), payload, (signature,), statement)


def parse_envelope(line: bytes) -> Receipt | None:
    """Parse an envelope without verifying it. Return None if it is malformed, too large or of another type."""
    if len(line) > LARGEST:
        return None
    try:
        envelope = Envelope.model_validate_json(line)
        payload = _decode(envelope.payload)
        statement = Statement.model_validate_json(payload)
    except ValueError:
        return None
    signatures = []
    for signature in envelope.signatures[:_MOST_SIGNATURES]:
        with suppress(ValueError):  # A co-signer's fault does not void the others' signatures.
            signatures.append(_decode(signature.sig))
    return Receipt(line, payload, tuple(signatures), statement) if envelope.payload_type == PAYLOAD_TYPE else None


def _decode(text: str) -> bytes:
    """Decode base64 in either alphabet, as DSSE requires, with or without its padding."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)


def _encode_for_signing(payload: bytes) -> bytes:
    """Return DSSE's pre-authentication encoding of a payload."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)
