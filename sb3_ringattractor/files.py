"""Atomic file writing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomic_writer(path: Path, temporary_path: Path | None = None) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the context exits. On an exception, `path` is unchanged.

    :param path: The destination. Missing parent directories are created.
    :param temporary_path: The temporary file, on the same file system. By default, a hidden file beside `path`.
    :return: A context manager that yields the temporary file, open for binary writing.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = temporary_path or path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
