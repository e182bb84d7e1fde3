import math

import ale_py
import numpy as np
import pytest
import scipy.linalg
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from sb3_ringattractor.ring import RingCell, RingHead, RingLayout, RNNHead
from sb3_ringattractor.ring import cell as cell_module

ALL_ACTIONS = list(ale_py.Action.__members__)
layouts = st.integers(1, 40).map(RingLayout.single) | st.lists(
    st.sampled_from(ALL_ACTIONS), min_size=1, unique=True
).map(RingLayout.from_names)


@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 3))
def test_matches_the_papers_equations_at_any_size(n_inputs, n_units, steps):
    def compute_weight(a, b):
        return math.exp(-min(abs(a - b), n_units - abs(a - b)) / 0.9)

    x = np.random.default_rng(0).normal(size=n_inputs)
    state = [0.0] * n_units
    for _ in range(steps):
        state = [
            math.tanh(
                sum(x[m] * compute_weight(m * n_units / n_inputs, n) for m in range(n_inputs)) / 10
                + sum(state[m] * compute_weight(m, n) for m in range(n_units))
            )
            for n in range(n_units)
        ]
    head = RingHead(
        n_inputs, RingLayout.single(n_units), project=False, steps=steps, decay=0.9, normalize=False, leak=0
    )
    np.testing.assert_allclose(head(th.tensor(x[None]).float())[0].detach(), 10 * np.array(state), atol=1e-4)


@given(layouts, st.integers(1, 70), st.sampled_from([RingHead, RNNHead]), st.integers(1, 3))
def test_output_is_independent_of_batch(layout, features_dim, head_class, copies):
    head = head_class(features_dim, layout, copies)
    batch = th.randn(5, features_dim)
    assert head(batch).shape == (5, copies * layout.n_actions)
    th.testing.assert_close(head(batch), th.cat([head(row[None]) for row in batch]))


@given(st.integers(2, 20), st.integers(1, 8), st.integers(-20, 20))
def test_rotating_the_input_rotates_the_output(n_units, per_unit, rotation):
    head = RingHead(n_units * per_unit, n_units, project=False, steps=3)
    x = th.randn(3, n_units * per_unit)
    th.testing.assert_close(head(x.roll(rotation * per_unit, 1)), head(x).roll(rotation, 1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("head_class", [RingHead, RNNHead])
def test_every_parameter_gets_gradient_at_batch_size_one(head_class):
    head = head_class(7, RingLayout.from_names(ALL_ACTIONS))
    head(th.randn(1, 7))[0, 3].backward()
    gradients = {name: parameter.grad.abs().sum() for name, parameter in head.named_parameters()}
    assert {"cell.recurrent_weight", "cell.log_tau", "log_beta"} <= set(gradients)
    assert ("cell.coupling" in gradients) == (head_class is RingHead)
    assert min(gradients.values()) > 0


def test_double_ring_weights_are_block_matrix():
    plain = [name for name in ALL_ACTIONS if "FIRE" not in name]
    names = plain + [f"{name}FIRE".removeprefix("NOOP") for name in plain]
    single = RingCell(9, RingLayout.from_names(plain), normalize=False).get_effective_weights()
    double = RingCell(18, RingLayout.from_names(names), coupling=0.1, normalize=False).get_effective_weights()
    for block, matrix in zip(single, double, strict=True):
        th.testing.assert_close(matrix, th.kron(th.tensor([[1, 0.1], [0.1, 1]]), block.contiguous()))


def test_the_centre_inhibits_the_ring():
    cell = RingCell(5, RingLayout.from_names(["NOOP", "UP", "RIGHT", "DOWN", "LEFT"]))
    after_centre, after_up = cell(th.zeros(2, 5), state=th.eye(5)[:2])
    assert (after_centre[1:] < 0).all()
    assert after_up[1] > after_up[2] > after_up[3] > 0


@given(layouts)
def test_default_weights_have_the_same_gain_on_any_layout(layout):
    cell = RingCell(3 * layout.n_actions, layout)
    input_weight, recurrent_weight = cell.get_effective_weights()
    th.testing.assert_close(input_weight.norm(dim=0), th.ones(layout.n_actions))
    assert 0.125 < th.linalg.matrix_norm(recurrent_weight, 2) <= 0.25 + 1e-5
    assert cell.layout == layout


@pytest.mark.parametrize(
    "setting", ["decay", "tau", "beta", "steps", "coupling", "leak", "inputs_per_unit", "flat", "recurrent_rate"]
)
def test_invalid_argument_raises_value_error(setting):
    with pytest.raises(ValueError, match=setting):
        RingHead(4, RingLayout.single(3), **{setting: -1})


@pytest.mark.parametrize("n_actions", [129, 200])
def test_circulant_head_matches_dense_head(n_actions, monkeypatch):
    circulant_head = RingHead(6, n_actions, copies=2, steps=3, tau=1)
    monkeypatch.setattr(cell_module, "MAX_DENSE_ACTIONS", n_actions)
    dense_head = RingHead(6, n_actions, copies=2, steps=3, tau=1)
    assert circulant_head.cell.recurrent_weight.shape == (n_actions, 1)
    th.testing.assert_close(circulant_head.cell.get_effective_weights(), dense_head.cell.get_effective_weights())
    th.testing.assert_close(circulant_head.log_beta, dense_head.log_beta)

    offset_weights = th.randn(n_actions, 1)  # asymmetric, so that a reversed offset would show
    circulant_head.cell.recurrent_weight.data = offset_weights
    dense_head.cell.recurrent_weight.data = th.tensor(scipy.linalg.circulant(offset_weights[:, 0].numpy()))
    dense_head.projection = circulant_head.projection
    features = th.randn(3, 6)
    th.testing.assert_close(circulant_head(features), dense_head(features), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("inputs_per_unit", [1, 2])
def test_circulant_head_loads_dense_weights(inputs_per_unit, monkeypatch):
    head = RingHead(6, 130)
    parameters = list(head.parameters())
    monkeypatch.setattr(cell_module, "MAX_DENSE_ACTIONS", 130)
    dense_head = RingHead(6, 130, inputs_per_unit=inputs_per_unit)
    th.nn.init.normal_(dense_head.cell.recurrent_weight)
    head.load_state_dict(dense_head.state_dict())
    features = th.randn(3, 6)
    assert head(features).equal(dense_head(features))
    assert all(old is new for old, new in zip(parameters, head.parameters(), strict=True))


@given(layouts)
def test_default_head_is_well_conditioned(layout):
    input_weight, _ = RingHead(4, layout).cell.get_effective_weights()
    assert th.linalg.svdvals(input_weight).min() > 0.3  # a linear head has 1 in every direction


def test_neighbours_share_inputs_and_centres_keep_their_own():
    layout = RingLayout.from_names(["NOOP", "UP", "UPRIGHT", "DOWN"])
    from_centre, from_up, *_ = RingHead(4, layout).cell.get_effective_weights()[0]
    assert from_centre.tolist() == [1, 0, 0, 0]
    assert from_up[1] > from_up[2] > 10 * from_up[3] > from_up[0] == 0


def test_centres_learn_as_fast_as_ring_units():
    th.manual_seed(0)
    head = RingHead(18, RingLayout.from_names(ALL_ACTIONS))
    features = th.eye(18)
    th.nn.init.zeros_(head.projection.weight)
    th.nn.init.zeros_(head.projection.bias)
    th.nn.functional.cross_entropy(head(features), th.arange(18)).backward()
    head.projection.weight.data -= head.projection.weight.grad
    outputs = head(features).detach()
    assert outputs.argmax(dim=1).tolist() == list(range(18))
    margins = outputs.topk(2).values.diff().abs().flatten()
    assert margins[:2].min() > 0.9 * margins[2:].mean()


def test_training_on_noise_preserves_recurrent_weights():
    th.manual_seed(0)
    head = RingHead(8, RingLayout.from_names(ALL_ACTIONS))
    before = head.cell.get_effective_weights()[1].detach()
    optimizer = th.optim.AdamW(head.parameters(), 0.01, weight_decay=0.1)
    for _ in range(300):
        optimizer.zero_grad()
        th.nn.functional.mse_loss(head(th.randn(4, 8)), th.randn(4, 18)).backward()
        optimizer.step()
    after = head.cell.get_effective_weights()[1].detach()
    assert head.cell.recurrent_weight.abs().mean() > 0.01
    assert th.corrcoef(th.stack([before.flatten(), after.flatten()]))[0, 1] > 0.9
