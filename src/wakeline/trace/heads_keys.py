"""Ed25519 keys in PEM, as OpenSSL writes them, and signatures over bytes."""

import hashlib
import os
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from wakeline.errors import InputError
from wakeline.trace.verdict import Problem, Verdict

PASSPHRASE = "WAKELINE_KEY_PASSPHRASE"
_KEY_BYTES = 16 << 10


def make_key(path: Path) -> Path:
    """Write a private key that only its owner can read. Returns the public key's file."""
    key, public_path = Ed25519PrivateKey.generate(), public_key_file(path)
    secret = _passphrase()
    cipher = pem.BestAvailableEncryption(secret) if secret else pem.NoEncryption()
    contents = {
        path: key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, cipher),
        public_path: key.public_key().public_bytes(
            pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo
        ),
    }
    for (place, content), mode in zip(contents.items(), (0o600, 0o644), strict=True):
        try:
            with os.fdopen(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as out:
                out.write(content)
                out.flush()
                os.fsync(out.fileno())
        except OSError as error:
            if place == public_path:
                path.unlink()
            raise InputError(
                f"Cannot make the key {place} ({error.strerror}); name a new file in a folder "
                "that you can write."
            ) from error
    return public_path


def public_key_file(private: Path) -> Path:
    return private.with_name(private.name + ".pub")


def private_key(path: Path) -> Ed25519PrivateKey:
    content = _read(path)
    try:
        secret = _passphrase() if b"ENCRYPTED" in content else None
        key = pem.load_pem_private_key(content, secret)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, Ed25519PrivateKey):
        return key
    if b"ENCRYPTED" in content:
        raise InputError(f"Cannot unlock the key {path}; put its passphrase in {PASSPHRASE}.")
    raise InputError(f"{path} is no private Ed25519 key in PEM; make one with `wakeline keygen`.")


def public_key(path: Path) -> bytes:
    try:
        key = pem.load_pem_public_key(_read(path))
    except (ValueError, UnsupportedAlgorithm) as error:
        if isinstance(error, InputError):
            raise
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is no public Ed25519 key in PEM; give the signer's .pub file.")
    return key.public_bytes_raw()


def fingerprint(public: bytes) -> str:
    return hashlib.sha256(public).hexdigest()[:32]


def signature_of(content: bytes, key: Ed25519PrivateKey) -> dict[str, str]:
    public = key.public_key().public_bytes_raw()
    return {"public_key": public.hex(), "signature": key.sign(content).hex()}


def check_signature(
    content: bytes, signed: dict[str, str], trusted: bytes | None, what: str, verdict: Verdict
) -> bool:
    """Returns whether to read on. Anyone can sign, so only the caller's key makes it trusted."""
    try:
        public = bytes.fromhex(signed["public_key"])
        key = Ed25519PublicKey.from_public_bytes(public)
        key.verify(bytes.fromhex(signed["signature"]), content)
    except (InvalidSignature, ValueError, KeyError, TypeError):
        verdict.problems.append(Problem("altered", what, "It does not match its signature"))
        return False
    verdict.signer, verdict.trusted = fingerprint(public), public == trusted
    said = f"signed by the key {verdict.signer}"
    if trusted is None:
        verdict.notes.append(
            f"{what} is {said}, which is NOT TRUSTED: anyone can make a key, so give the "
            "signer's with --public-key."
        )
    elif verdict.trusted:
        verdict.notes.append(f"{what} is {said}, which is the trusted key that you gave.")
    else:
        why = f"It is {said}, and you gave {fingerprint(trusted)}"
        verdict.problems.append(Problem("untrusted", what, why))
    return verdict.trusted or trusted is None


def _passphrase() -> bytes | None:
    return os.environ.get(PASSPHRASE, "").encode() or None


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_KEY_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise InputError(f"Cannot read the key {path} ({error.strerror}); check it.") from error
