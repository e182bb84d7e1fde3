import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.logger import configure

from sb3_ringattractor.policies import RingDQNPolicy, RingLogger


def test_ring_statistics_are_logged(tmp_path):
    model = DQN(RingDQNPolicy, "CartPole-v1", learning_rate=0.01)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    callback = RingLogger()
    model.learn(200, callback)
    assert "ring/tau" in (tmp_path / "progress.csv").read_text()
    assert callback.history[0]["tau"] == pytest.approx(10)
    assert callback.history[-1]["tau"] == pytest.approx(model.q_net.head.cell.log_tau.exp().item())
