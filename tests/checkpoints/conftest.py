import pytest

from sb3_ringattractor import save_checkpoint


@pytest.fixture
def write_checkpoint(tmp_path):
    """Return a function that saves a model and returns the path."""

    def write_model(model, **kwargs):
        path = tmp_path / "agent.safetensors"
        save_checkpoint(model, path, **kwargs)
        return path

    return write_model
