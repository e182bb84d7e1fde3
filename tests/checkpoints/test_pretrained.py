import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor import inspect_agent, list_pretrained, load_pretrained, make_pretrained_env, read_record
from sb3_ringattractor.checkpoints.catalogue import get_pretrained_path
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.wrappers import Atari100KWrapper

BOXING = "dqn/BoxingNoFrameskip-v4"
ATARI_AGENTS = [name for name in list_pretrained() if "NoFrameskip" in name]


def test_pretrained_agents_cover_tasks_within_size_limit():
    assert {"dqn/CartPole-v1", "a2c/CartPole-v1", "online/CartPole-v1", "online/RatBox-v0"} < set(list_pretrained())
    assert len(ATARI_AGENTS) >= 6
    assert {load_pretrained(name).q_net.head.cell.layout.n_rings for name in ATARI_AGENTS} == {1, 2}
    assert sum(get_pretrained_path(name).stat().st_size for name in list_pretrained()) < 15e6


@pytest.mark.parametrize("name", list_pretrained())
def test_agent_reaches_recorded_score(name):
    metadata = read_record(name)
    assert {"command", "seed", "commit", "score", "interval"} <= set(metadata)
    if name in ATARI_AGENTS:
        # One episode says little about the mean, so this detects only an agent that has stopped working.
        episode_count = 1
        min_score = min(metadata["episode_scores"]) / 2
    else:
        episode_count = 5
        standard_error = np.std(metadata["episode_scores"]) / np.sqrt(episode_count)
        min_score = metadata["interval"][0] - 3 * standard_error - 1e-6
    model = load_pretrained(name, make_pretrained_env(name), seed=0)
    score, _ = evaluate_policy(model, model.get_env(), episode_count, metadata["deterministic"])
    assert score >= min_score


def test_fine_tuning_on_another_game_keeps_encoder():
    env = Atari100KWrapper(gym.make("ale_py:PongNoFrameskip-v4"))
    with pytest.raises(CheckpointError, match="new_head"):
        load_pretrained(BOXING, env)
    expected_encoder_state = load_pretrained(BOXING).q_net.features_extractor.state_dict()
    model = load_pretrained(BOXING, env, new_head=True, learning_starts=8, buffer_size=99)
    for network in (model.q_net, model.q_net_target):
        th.testing.assert_close(network.features_extractor.state_dict(), expected_encoder_state)
    initial_weights = model.q_net.head.projection.weight.clone()
    model.learn(20)
    assert not th.equal(model.q_net.head.projection.weight, initial_weights)
    assert inspect_agent(model, env.reset()[0]).q.shape == (6,)


def test_unknown_name_raises_with_suggestion():
    with pytest.raises(CheckpointError, match=f"Did you mean '{BOXING}'"):
        load_pretrained("dqn/Boxing")
