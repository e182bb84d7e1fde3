import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from sb3_ringattractor.policies import ResidualEncoder
from sb3_ringattractor.policies.efficientzero import EfficientZeroMlpPolicy, EfficientZeroPolicy
from sb3_ringattractor.policies.efficientzero.support import Support

VECTOR_SPACE = spaces.Box(-1, 1, (6,))
IMAGE_SPACE = spaces.Box(0, 255, (2, 16, 16), np.uint8)


def make_policy(policy_class=EfficientZeroMlpPolicy, observation_space=VECTOR_SPACE, **kwargs):
    return policy_class(observation_space, spaces.Discrete(3), lambda _: 1e-3, **kwargs)


@given(st.floats(-100, 100))
def test_two_hot_target_decodes_to_its_scalar(target):
    support = Support(100, 21)
    logits = th.zeros(21, requires_grad=True)
    (gradient,) = th.autograd.grad(support.compute_cross_entropy(logits, th.tensor(target)), logits)
    two_hot = 1 / 21 - gradient
    assert support(two_hot.clamp(min=1e-12).log()).item() == pytest.approx(target, abs=1e-2)


def test_search_rewards_sum_to_trained_value_prefix_within_each_horizon():
    th.manual_seed(0)
    policy = make_policy()
    th.nn.init.normal_(policy.prefix_output.weight, std=5)
    state = policy.make_root_prediction(policy.encode_observation(th.randn(4, 6))).state
    latents = []
    rewards = []
    for actions in th.randint(3, (6, 4)):
        prediction = policy.recurrent_inference(state, actions, gamma=0.9, horizon=3)
        state = prediction.state
        latents.append(state.latent)
        rewards.append(prediction.reward)
    for steps in (slice(0, 3), slice(3, 6)):
        expected = policy.support(policy.compute_prefix_logits(th.stack(latents[steps])))
        assert th.allclose(th.stack(rewards[steps]).cumsum(0), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("observation_space", "kwargs"),
    [
        (VECTOR_SPACE, {"net_arch": [7], "reader_width": 5, "n_bins": 9, "head_class": "linear"}),
        (spaces.Box(-1, 1, (3, 2)), {"unroll": 3, "net_arch": [7]}),
        (IMAGE_SPACE, {"features_extractor_class": ResidualEncoder, "features_extractor_kwargs": {"channels": 4}}),
    ],
)
def test_reinitialized_network_has_new_weights_with_same_names_and_shapes(observation_space, kwargs):
    policy = make_policy(EfficientZeroPolicy, observation_space, **kwargs)
    (network,) = policy.get_resettable_networks()
    reinitialized = policy.make_reinitialized_network()
    shapes = [(name, parameter.shape) for name, parameter in network.named_parameters()]
    assert [(name, parameter.shape) for name, parameter in reinitialized.named_parameters()] == shapes
    assert list(map(id, network.parameters())) == list(map(id, policy.optimizer.param_groups[0]["params"]))
    assert not th.equal(reinitialized.lstm.weight_ih, network.lstm.weight_ih)


@pytest.mark.skipif(not th.cuda.is_available(), reason="needs CUDA")
def test_residual_encoder_gradients_match_on_cpu_and_cuda():
    th.manual_seed(0)
    encoder = ResidualEncoder(spaces.Box(0, 255, (12, 96, 96), np.uint8)).eval()
    images = th.randint(256, (20, 96, 96, 12), dtype=th.uint8).permute(0, 3, 1, 2)
    output_weights = th.randn(20, encoder.features_dim)

    def compute_gradients(device):
        loss = (encoder.to(device)(images.to(device)).cpu() * output_weights).sum()
        return [gradient.cpu().flatten() for gradient in th.autograd.grad(loss, list(encoder.parameters()))]

    for cpu_gradient, cuda_gradient in zip(compute_gradients("cpu"), compute_gradients("cuda"), strict=True):
        assert th.cosine_similarity(cpu_gradient, cuda_gradient, dim=0) > 0.99
