"""Writes and parses a public key in the form that `signers` takes."""

import base64

_PREFIX = "ed25519:"


def encode_signer(public: bytes) -> str:
    return _PREFIX + base64.b64encode(public).decode()


def decode_signer(signer: str) -> bytes:
    """Return the bytes of an Ed25519 public key, or raise `ValueError` if the text is not one."""
    try:
        public = base64.b64decode(signer.removeprefix(_PREFIX), validate=True)
    except ValueError:
        public = b""
    if len(public) != 32 or signer != encode_signer(public):
        raise ValueError(f'"{signer}" is not a key as `harness key` prints one')
    return public
