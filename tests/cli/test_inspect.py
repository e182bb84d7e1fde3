import sys
from pathlib import Path

import imageio.v3 as iio
import pytest
from matplotlib.figure import Figure
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor import cli, load_pretrained
from sb3_ringattractor.cli.agent_source import open_agent


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setenv("SB3_RING_SNAPSHOT_KEY", "test key")


@pytest.fixture
def run_command(monkeypatch):
    def run_main(command):
        monkeypatch.setattr(sys, "argv", ["sb3-ring", *command.split()])
        cli.main()

    return run_main


def list_output_names():
    return {path.stem for path in Path("inspection").iterdir()}


def test_zoo_run_gives_every_figure_and_video(run_command):
    run_command("train --algo a2c --env Compass-v0 -n 200")
    run_command("inspect logs/a2c/Compass-v0_1 --steps 3")
    ring_figures = {"layout", "weights", "history"}
    encoding_figures = {"similarity", "construction", "firing_fields"}
    assert list_output_names() == ring_figures | encoding_figures | {"values", "play"}
    assert len(iio.imread("inspection/play.gif")) > 1


def test_plain_zip_takes_env_statistics_and_dimensions(run_command, monkeypatch):
    env = VecNormalize(make_vec_env("CartPole-v1"))
    A2C("MlpPolicy", env).learn(10).save("model.zip")
    env.save("statistics.pkl")
    figures = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, dpi: figures.update({path.stem: figure}))
    run_command("inspect model.zip --env CartPole-v1 --vec-normalize statistics.pkl --dimensions 2 3 --steps 0")
    assert set(figures) == {"layout", "values"}
    assert figures["values"].axes[0].get_xlabel() == "Pole angle"
    loaded_env = open_agent("model.zip", None, 0, "CartPole-v1", Path("statistics.pkl")).env
    assert loaded_env.obs_rms.mean.tolist() == env.obs_rms.mean.tolist()


def test_plain_atari_zip_gets_atari_preprocessing():
    load_pretrained("dqn/BoxingNoFrameskip-v4").save("model.zip")
    assert open_agent("model.zip", None, 0, "ALE/Boxing-v5").env.reset().shape == (1, 4, 84, 84)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.zip", "pass its environment's id as --env"),
        ("model.zip --env Acrobot-v1", "Apply the wrappers that were used in training"),
        ("model.zip --env Missing-v0", "'Missing-v0' is not registered"),
        ("empty.zip --env CartPole-v1", "empty.zip is not an SB3 model file"),
        (".", "must hold one Zoo run"),
        ("dqn/CartPole-v1 --vec-normalize statistics.pkl", "only for a plain SB3 zip"),
    ],
)
def test_invalid_agent_exits_with_cause(run_command, arguments, message):
    A2C("MlpPolicy", "CartPole-v1").save("model.zip")
    Path("empty.zip").touch()
    with pytest.raises(SystemExit, match=message):
        run_command(f"inspect {arguments}")
    assert not Path("inspection").exists()
