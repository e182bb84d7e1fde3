"""The checkpoint file: safetensors, with a JSON manifest and a checksum in its header."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.files import open_atomic_writer

FORMAT = 2
MAX_FILE_BYTES = 2**31
MAX_MANIFEST_BYTES = 2**20

type Manifest = dict[str, Any]  # a JSON object, as `json.loads` returns it
type Arrays = dict[str, np.ndarray]


class CheckpointError(UserError, ValueError):
    """A checkpoint cannot be written, cannot be read, or is incompatible with the caller's arguments."""


def write_container(path: Path, manifest: Manifest, arrays: Arrays) -> None:
    """Write a checkpoint file atomically.

    :param path: The destination.
    :param manifest: The JSON fields. `format` defaults to the current version.
    :param arrays: The numeric arrays, by name.
    """
    manifest_text = json.dumps({"format": FORMAT} | manifest)
    if len(manifest_text) > MAX_MANIFEST_BYTES:
        raise CheckpointError(
            f"The settings and record need {len(manifest_text)} bytes, and the limit is {MAX_MANIFEST_BYTES}"
        )
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # The header escapes the manifest as a JSON string, which can double its length.
    file_bytes = sum(array.nbytes for array in arrays.values()) + 2 * len(manifest_text)
    if file_bytes > MAX_FILE_BYTES:
        raise CheckpointError(f"The checkpoint needs {file_bytes} bytes, and the limit is {MAX_FILE_BYTES}")
    header = {"manifest": manifest_text, "sha256": _compute_checksum(manifest_text, arrays)}
    with open_atomic_writer(path) as file:
        file.write(safetensors.numpy.save(arrays, header))


def read_container(path: Path) -> tuple[Manifest, Arrays]:
    """Return the manifest and arrays of the file at `path` as they are stored, after verifying the checksum."""
    if not path.is_file():
        raise CheckpointError(f"There is no checkpoint file at {path}")
    file_bytes = path.stat().st_size
    if file_bytes > MAX_FILE_BYTES:
        raise CheckpointError(f"{path} is too large: {file_bytes} bytes, and the limit is {MAX_FILE_BYTES}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            manifest = _parse_manifest(path, header.get("manifest"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        hint = ". Open an SB3 zip file with the algorithm's load method" if path.suffix == ".zip" else ""
        raise CheckpointError(f"{path} is truncated, corrupt or not a checkpoint ({error}){hint}") from error
    if header.get("sha256") != _compute_checksum(header["manifest"], arrays):
        raise CheckpointError(f"{path} is corrupt: its content does not match its checksum")
    return manifest, arrays


def _parse_manifest(path: Path, manifest_text: str | None) -> Manifest:
    if manifest_text is None:
        raise CheckpointError(f"{path} is not a checkpoint, or is corrupt: it has no manifest")
    if len(manifest_text) > MAX_MANIFEST_BYTES:
        raise CheckpointError(f"The manifest of {path} is too large: the limit is {MAX_MANIFEST_BYTES} bytes")
    try:
        manifest = json.loads(manifest_text)
        is_newer = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise CheckpointError(f"The manifest of {path} is corrupt ({error!r})") from error
    if is_newer:
        raise CheckpointError(
            f"{path} has format {manifest['format']}, from a newer release. This release reads formats up to {FORMAT}: "
            "upgrade the package"
        )
    return manifest


def _compute_checksum(manifest_text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(manifest_text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
