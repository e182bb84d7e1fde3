import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.torch_layers import NatureCNN
from torch.nn import functional as F

from sb3_ringattractor.policies import FastCNN, FastNatureCNN, HexSSPExtractor
from sb3_ringattractor.policies.adam import FastAdam

ATARI_SPACE = spaces.Box(0, 255, (4, 84, 84), np.uint8)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (5, 5), (2, 3, 4), (128,)])
def test_hexssp_accepts_any_box_shape(shape):
    extractor = HexSSPExtractor(spaces.Box(-np.inf, np.inf, shape))
    features = extractor(th.randn(3, *shape))
    assert features.shape == (3, extractor.features_dim)
    th.testing.assert_close(features.norm(dim=1), th.ones(3))
    assert not list(extractor.parameters())


def test_hexssp_encodes_dict_boxes_as_one_point():
    space = spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Box(-1, 1, (1,)), type=spaces.Discrete(3))
    extractor = HexSSPExtractor(space, length_scale={"b": 0.1})
    joint = HexSSPExtractor(spaces.Box(-1, 1, (3,)), length_scale=[0.4, 0.4, 0.1])
    points = th.rand(3, 3)
    features = extractor({"type": th.eye(3)[:, None], "b": points[:, 2:], "a": points[:, :2]})
    th.testing.assert_close(features, th.cat([joint(points), th.eye(3)], dim=1))
    with pytest.raises(ValueError, match="'c'"):
        HexSSPExtractor(space, length_scale={"c": 1})


def test_every_hexssp_copy_uses_model_seed():
    def build_waves(seed):
        options = {"features_extractor_class": HexSSPExtractor, "share_features_extractor": False}
        policy = A2C("MlpPolicy", "CartPole-v1", policy_kwargs=options, seed=seed).policy
        assert policy.pi_features_extractor.ssp.waves.equal(policy.vf_features_extractor.ssp.waves)
        return policy.pi_features_extractor.ssp.waves

    assert build_waves(1).equal(build_waves(1))
    assert not build_waves(1).equal(build_waves(2))


def test_length_scales_can_be_learned():
    options = {"features_extractor_class": HexSSPExtractor, "features_extractor_kwargs": {"learn_length_scale": True}}
    model = A2C("MlpPolicy", gym.make("CartPole-v1"), policy_kwargs=options, seed=0)
    before = model.policy.features_extractor.ssp.length_scale.clone()
    assert (model.learn(50).policy.features_extractor.ssp.length_scale != before).all()


def test_hexssp_rejects_unsupported_spaces():
    with pytest.raises(TypeError, match="Text"):
        HexSSPExtractor(spaces.Text(4))
    with pytest.raises(ValueError, match="at most 1024"):
        HexSSPExtractor(ATARI_SPACE)


@pytest.mark.parametrize("shape", [(4, 84, 84), (3, 50, 67)])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_fast_nature_cnn_matches_sb3_nature_cnn(shape, bfloat16, tolerance):
    th.manual_seed(0)
    space = spaces.Box(0, 255, shape, np.uint8)
    stock = NatureCNN(space)
    fast = FastNatureCNN(space, bfloat16=bfloat16)
    for fast_layer, stock_layer in zip(fast.convolutions, stock.cnn[::2], strict=False):
        stock_layer.load_state_dict(fast_layer.state_dict())
    images = th.randint(256, (4, *shape), dtype=th.uint8)
    feature_maps = stock.cnn[:-1](images / 255)
    expected = fast.linear(feature_maps.permute(0, 2, 3, 1).flatten(1)).relu()
    actual = fast(images)
    expected.square().sum().backward()
    actual.square().sum().backward()
    assert actual.dtype == th.float32
    assert sum(p.numel() for p in fast.parameters()) == sum(p.numel() for p in stock.parameters())
    for a, b in ((actual, expected), (fast.convolutions[0].weight.grad, stock.cnn[0].weight.grad)):
        assert (a - b).norm() < tolerance * b.norm()
    th.testing.assert_close(fast.eval()(images), expected)


def test_motion_gain_amplifies_differences_between_frames():
    amplifying = FastCNN(ATARI_SPACE, motion_gain=8).eval()
    plain = FastCNN(ATARI_SPACE, motion_gain=1).eval()
    plain.load_state_dict(amplifying.state_dict())
    frames = th.rand(2, *ATARI_SPACE.shape)
    mean_frame = frames.mean(dim=1, keepdim=True)
    th.testing.assert_close(amplifying(frames), plain(mean_frame + 8 * (frames - mean_frame)), atol=1e-4, rtol=0)


def test_fast_adam_matches_adamw_with_decay_on_matrices_only():
    def train_network(make_optimizer):
        th.manual_seed(0)
        net = th.nn.Conv2d(3, 4, 2).to(memory_format=th.channels_last)
        optimizer = make_optimizer(net)
        for step in range(120):
            optimizer.zero_grad()
            F.mse_loss(net(th.randn(5, 3, 4, 4)), th.ones(5, 4, 3, 3)).backward()
            optimizer.step()
            if step == 50:
                state = optimizer.state_dict()
                optimizer = make_optimizer(net)
                optimizer.load_state_dict(state)
        return list(net.parameters())

    th.testing.assert_close(
        train_network(lambda net: FastAdam(net.parameters(), 0.01, weight_decay=0.5)),
        train_network(
            lambda net: th.optim.AdamW(
                [{"params": [net.weight], "weight_decay": 0.5}, {"params": [net.bias], "weight_decay": 0}], 0.01
            )
        ),
    )


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("layer", ["convolutions.1", "linear"])
def test_in_place_weight_edit_changes_next_output(layer, bfloat16):
    th.manual_seed(0)
    cnn = FastCNN(ATARI_SPACE, bfloat16=bfloat16)
    images = th.randint(256, (2, 4, 84, 84), dtype=th.uint8)
    with th.no_grad():
        before = cnn(images)
    weight = cnn.get_submodule(layer).weight
    cnn(images).square().sum().backward()
    weight.data.view(-1)[weight.grad.abs().argmax()] = 50
    with th.no_grad():
        after = cnn(images)
    assert not th.allclose(before, after, atol=0.01)
    assert th.allclose(after, cnn(images), atol=0.01)
