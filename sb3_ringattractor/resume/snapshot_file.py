"""The snapshot file: a JSON header line, an HMAC-SHA256 signature, and a pickle.

Unpickling runs code, so a snapshot is loaded only if it is signed with the user's secret key. It restores private
attributes, so it is loaded only by the code that wrote it.
"""

import getpass
import hmac
import io
import json
import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.files import open_atomic_writer
from sb3_ringattractor.resume import sparse_pickle

FORMAT = 1
KEY_VARIABLE = "SB3_RING_SNAPSHOT_KEY"

_MAX_HEADER_BYTES = 2**24
_SIGNATURE_BYTES = 32
_READ_CHUNK_BYTES = 2**18
_PARTIAL_SUFFIX = ".partial"


class SnapshotError(Exception):
    """A snapshot must not be loaded. The message gives the reason."""


def list_changed_components(old_code: Mapping[str, str], new_code: Mapping[str, str]) -> list[str]:
    """Return the sorted names of the components whose version or digest differs in `old_code` and `new_code`."""
    return sorted(name for name in {*old_code, *new_code} if old_code.get(name) != new_code.get(name))


def check_same_code(old_code: Mapping[str, str], new_code: Mapping[str, str]) -> None:
    """Raise `SnapshotError` if the code identity `old_code` of a snapshot differs from the current `new_code`."""
    if changed := list_changed_components(old_code, new_code):
        raise SnapshotError(f"it was written by different code (changed: {', '.join(changed)})")


@dataclass(frozen=True)
class SnapshotCodec:
    """Writes and reads signed snapshots.

    :param key: The secret HMAC key.
    :param code: The code identity: the version or digest of each component, by name.
    """

    key: bytes = field(repr=False)
    code: dict[str, str]

    def write(self, path: Path, state: object, external_objects: Sequence[object]) -> None:
        """Write `state` to `path` atomically. References to `external_objects` are stored as their indices."""
        header = json.dumps({"format": FORMAT, "code": self.code}).encode() + b"\n"
        signature = self._create_hmac(header)
        with open_atomic_writer(path, path.with_suffix(_PARTIAL_SUFFIX)) as file:
            file.write(header + bytes(_SIGNATURE_BYTES))
            sparse_pickle.dump(state, _SigningWriter(file, signature), external_objects)
            file.seek(len(header))
            file.write(signature.digest())

    def read(self, path: Path, external_objects: Sequence[object]) -> object:
        """Verify the file at `path` and return its state, with references resolved to `external_objects`."""
        with path.open("rb") as file:
            self._verify_file(file)
            return sparse_pickle.load(file, external_objects)

    def verify(self, path: Path) -> None:
        """Raise `SnapshotError` if `read` would reject the file. Nothing is unpickled."""
        with path.open("rb") as file:
            self._verify_file(file)

    def _verify_file(self, file: io.BufferedReader) -> None:
        """Check the format, code identity and signature of `file`, and position it at the start of the pickle."""
        header = file.readline(_MAX_HEADER_BYTES)
        try:
            fields = json.loads(header)
            version = fields["format"]
            code = dict(fields["code"])
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise SnapshotError("it has no format version, so it is corrupt or from an earlier release") from error
        if version != FORMAT:
            raise SnapshotError(f"it has format {version}, and this release reads format {FORMAT}")
        check_same_code(code, self.code)
        stored_signature = file.read(_SIGNATURE_BYTES)
        signature = self._create_hmac(header)
        while chunk := file.read(_READ_CHUNK_BYTES):
            signature.update(chunk)
        if not hmac.compare_digest(stored_signature, signature.digest()):
            raise SnapshotError("it is corrupt, or was signed with the key of another user or machine")
        file.seek(len(header) + _SIGNATURE_BYTES)

    def _create_hmac(self, header: bytes) -> hmac.HMAC:
        return hmac.new(self.key, header, "sha256")


class _SigningWriter:
    """Writes to `file`, and adds the same bytes to `signature`."""

    def __init__(self, file: BinaryIO, signature: hmac.HMAC) -> None:
        self.file = file
        self.signature = signature

    def write(self, data: bytes) -> int:
        self.signature.update(data)
        return self.file.write(data)


def delete_snapshot(path: Path) -> None:
    """Delete the snapshot at `path` and any partially written successor."""
    path.unlink(missing_ok=True)
    path.with_suffix(_PARTIAL_SUFFIX).unlink(missing_ok=True)


def load_secret_key() -> bytes:
    """Return the user's signing key, from the variable `KEY_VARIABLE` or else from a file created on first use."""
    if key := os.environ.get(KEY_VARIABLE):
        return key.encode()
    with suppress(OSError, RuntimeError):  # no writable home directory
        return _load_key_file(Path.home() / ".sb3-ring")
    user = os.getuid() if os.name == "posix" else getpass.getuser()
    try:
        return _load_key_file(Path(tempfile.gettempdir(), f"sb3-ring-key-{user}"))
    except OSError as error:
        raise UserError(f"Cannot store the key that signs snapshots ({error}): set {KEY_VARIABLE}") from error


def _load_key_file(directory: Path) -> bytes:
    directory.mkdir(mode=0o700, exist_ok=True)
    directory_stat = directory.stat()
    if os.name == "posix" and (directory_stat.st_uid != os.getuid() or directory_stat.st_mode & 0o077):
        raise PermissionError(f"other users have access to {directory}")
    path = directory / "snapshot.key"
    if not path.exists():
        with FileLock(directory / ".lock"):  # parallel launches must all get the same key
            if not path.exists():
                with open_atomic_writer(path) as file:
                    file.write(secrets.token_hex().encode())
    return path.read_bytes()
