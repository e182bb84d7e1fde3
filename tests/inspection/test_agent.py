import numpy as np
import pytest
import torch as th
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, SAC

from sb3_ringattractor import BayesianDQN, OnlineActorCritic, inspect_agent
from sb3_ringattractor.policies import RingActorCriticPolicy, RingDQNPolicy, RingQRDQNPolicy, RingRecurrentPolicy

OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (5, 2)).astype(np.float32)


@pytest.mark.parametrize(
    ("make_model", "expected_fields"),
    [
        (lambda: DQN(RingDQNPolicy, "Compass-v0"), {"q", "value", "activity"}),
        (lambda: DQN("MlpPolicy", "Compass-v0"), {"q", "value"}),
        (lambda: QRDQN(RingQRDQNPolicy, "Compass-v0"), {"q", "value", "activity"}),
        (lambda: A2C(RingActorCriticPolicy, "Compass-v0"), {"value", "activity"}),
        (lambda: RecurrentPPO(RingRecurrentPolicy, "Compass-v0"), {"activity"}),
        (lambda: BayesianDQN("MlpPolicy", "Compass-v0", selection="ctrnn"), {"q", "sigma", "value", "activity"}),
        (
            lambda: OnlineActorCritic("HexSSPPolicy", "Compass-v0", policy_kwargs={"head_class": "ring"}).learn(300),
            {"value", "activity"},
        ),
    ],
)
def test_inspection_is_consistent_with_action_and_across_batch(make_model, expected_fields):
    model = make_model()
    batch = inspect_agent(model, OBSERVATIONS)
    single = inspect_agent(model, OBSERVATIONS[0])
    assert {name for name in ("q", "sigma", "value", "activity") if getattr(batch, name) is not None} == expected_fields
    for name in expected_fields:
        assert np.allclose(getattr(batch, name)[0], getattr(single, name), atol=1e-4)
    action_scores = batch.activity if "activity" in expected_fields else batch.q
    assert np.array_equal(action_scores.argmax(axis=1), batch.action)


def test_activity_matches_head_activity():
    model = DQN(RingDQNPolicy, "Compass-v0")
    expected = model.q_net.head.compute_activity(model.q_net.compute_latent(th.tensor(OBSERVATIONS))).detach()
    assert np.allclose(inspect_agent(model, OBSERVATIONS).activity, expected, atol=1e-7)


def test_sac_value_is_minimum_q_of_deterministic_action():
    model = SAC("MlpPolicy", "Pendulum-v1", buffer_size=1)
    observation = np.float32([1, 0, 0.5])
    inspection = inspect_agent(model, observation)
    scaled_action = model.policy.scale_action(inspection.action)
    q_values = model.critic(th.tensor(observation[None]), th.tensor(scaled_action[None]))
    assert inspection.value == pytest.approx(min(q.item() for q in q_values), abs=1e-5)
