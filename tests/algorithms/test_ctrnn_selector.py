import numpy as np
import pytest
from sb3_contrib import QRDQN
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor import CTRNNSelector
from sb3_ringattractor.policies import RingDQNPolicy


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_selector_matches_greedy_action_with_two_actions(algorithm):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0)
    observations = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32) * 3
    selector = CTRNNSelector(model)
    assert np.array_equal(selector.predict(observations)[0], model.predict(observations, deterministic=True)[0])
    assert selector.predict(observations[0])[0].shape == ()
    assert evaluate_policy(selector, model.get_env(), 1)[0] > 0


@pytest.mark.parametrize("head_class", ["ring", "linear"])
def test_selector_defaults_to_layout_of_model(head_class):
    model = DQN(RingDQNPolicy, "MountainCar-v0", policy_kwargs={"layout": [3.0, None, 0.0], "head_class": head_class})
    assert CTRNNSelector(model).ctrnn.layout.angles == (3.0, None, 0.0)
    assert CTRNNSelector(model, layout=[0, 2, 4]).ctrnn.layout.angles == (0, 2, 4)


def test_model_without_q_values_raises_type_error():
    with pytest.raises(TypeError, match="Q values"):
        CTRNNSelector(A2C("MlpPolicy", "CartPole-v1"))
