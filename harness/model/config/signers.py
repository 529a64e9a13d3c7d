"""How a public key is written in `signers`."""

import base64

_PREFIX = "ed25519:"


def signer_text(public: bytes) -> str:
    return _PREFIX + base64.b64encode(public).decode()


def public_bytes(signer: str) -> bytes:
    try:
        public = base64.b64decode(signer.removeprefix(_PREFIX), validate=True)
    except ValueError:
        public = b""
    if len(public) != 32 or signer != signer_text(public):
        raise ValueError(f'"{signer}" is not a key as `harness key` prints one')
    return public
