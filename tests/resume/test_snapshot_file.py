import tempfile
from pathlib import Path

import pytest

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.resume.snapshot_file import KEY_VARIABLE, SnapshotCodec, SnapshotError, load_secret_key


class FileCreator:
    """Creates the file `path` when unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_snapshot_is_unpickled_only_with_its_key_and_code(tmp_path):
    path = tmp_path / "snapshot.pkl"
    marker = tmp_path / "marker"
    codec = SnapshotCodec(b"key", {"numpy": "2"})
    codec.write(path, FileCreator(marker), [])
    for other_codec in (SnapshotCodec(b"other", codec.code), SnapshotCodec(codec.key, {"numpy": "3"})):
        with pytest.raises(SnapshotError):
            other_codec.read(path, [])
    assert not marker.exists()
    codec.read(path, [])
    assert marker.exists()


def test_secret_key_persists_with_and_without_writable_home(tmp_path, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    home_key = load_secret_key()
    assert load_secret_key() == home_key
    (tmp_path / "file").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    assert load_secret_key() == load_secret_key() != home_key
    next(tmp_path.glob("sb3-ring-key-*")).chmod(0o777)
    with pytest.raises(UserError, match=KEY_VARIABLE):
        load_secret_key()
