"""Selects and plots the figures that apply to an agent."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch as th
from matplotlib.figure import Figure
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.inspection.labels import get_action_labels, make_dimension_labels, resolve_dimension_names
from sb3_ringattractor.inspection.plots import encoding
from sb3_ringattractor.inspection.plots.layout import plot_layout
from sb3_ringattractor.inspection.plots.values import has_value_map, plot_value_map
from sb3_ringattractor.inspection.plots.weights import plot_history, plot_weights
from sb3_ringattractor.policies.callbacks.ring_logger import HISTORY_FILE
from sb3_ringattractor.policies.decoupled_head import find_decoupled_head
from sb3_ringattractor.policies.queries import find_ring, get_policy_layout
from sb3_ringattractor.ring import RingCell, RingHead, RingLayout
from sb3_ringattractor.space_attributes import get_action_names
from sb3_ringattractor.ssp import SSP, GridCells, HexSSP
from sb3_ringattractor.ssp.calibration import CalibratedEncoder

# The defaults of a head that release 0.1.0 first trained. It also had several inputs per unit.
_RELEASE_0_1_HEAD_KWARGS = {"decay": 1.5, "recurrent_gain": 1.0, "coupling": 0.5}


def plot_agent(
    model: BaseAlgorithm,
    env: GymEnv | None = None,
    run_directory: Path | str | None = None,
    dimensions: tuple[int, int] | None = None,
    dimension_names: Sequence[str] | None = None,
    seed: int | None = None,
) -> dict[str, Figure]:
    """Plot every figure that applies to an agent.

    :param model: Any model of this package, SB3 or sb3-contrib.
    :param env: An environment with the wrappers that were used in training. The value map resets and steps it, and is
        omitted without it.
    :param run_directory: A directory in which `RingLogger.save` may have written the ring's history.
    :param dimensions: The two observation dimensions of the value map. By default, the first two.
    :param dimension_names: The name of every dimension of the flattened observation, for the axes.
    :param seed: The environment's seed. None leaves its random state as it is.
    :return: The figures, by name: any of "layout", "weights", "history", "similarity", "construction",
        "firing_fields" and "values".
    """
    if env is None and dimensions is not None:
        raise UserError(f"dimensions={dimensions} selects a value map, which needs env")
    vec_env = None if env is None else BaseAlgorithm._wrap_env(env, monitor_wrapper=False)
    names = resolve_dimension_names(model.observation_space, vec_env, dimension_names)
    figures = {}
    if vec_env is not None and (dimensions is not None or has_value_map(model)):
        figures["values"] = plot_value_map(model, vec_env, dimensions or (0, 1), names or None, seed=seed)
    with th.random.fork_rng(devices=[]):  # building an untrained head and example SSPs consumes random numbers
        figures.update(_plot_ring(model, run_directory))
        figures.update(_plot_encoding(model.policy, names))
    return figures


def _plot_ring(model: BaseAlgorithm, run_directory: Path | str | None) -> Iterator[tuple[str, Figure]]:
    layout = get_policy_layout(model.policy)
    if layout is None:
        return
    yield "layout", plot_layout(layout, get_action_names(model.action_space))
    head = find_ring(model.policy)
    if head is None:
        return
    action_labels = get_action_labels(model.action_space, layout.n_actions)
    yield "weights", plot_weights(head, _make_initial_head(model.policy, head, layout), layout, action_labels)
    if run_directory is not None and Path(run_directory, HISTORY_FILE).exists():
        with np.load(Path(run_directory, HISTORY_FILE)) as history:
            yield "history", plot_history(history, layout, action_labels)


def _plot_encoding(policy: BasePolicy, dimension_names: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    ssp = _find_ssp(policy)
    if ssp is None:
        return
    if len(dimension_names) != ssp.input_dim:  # the SSP encodes only part of the observation
        dimension_names = make_dimension_labels(ssp.input_dim)
    yield "similarity", encoding.plot_similarity(ssp, dimension_names)
    yield "construction", encoding.plot_construction()
    cells = next((module for module in policy.modules() if isinstance(module, GridCells)), None)
    if cells is not None:
        yield "firing_fields", encoding.plot_firing_fields(cells, ssp, dimension_names, "Firing fields")
    elif isinstance(ssp, HexSSP):
        title = "Firing fields of grid cells that this encoding would drive"
        yield (
            "firing_fields",
            encoding.plot_firing_fields(encoding.make_example_cells(ssp), ssp, dimension_names, title),
        )


def _find_ssp(policy: BasePolicy) -> SSP | None:
    """Return the first SSP of `policy`, with its length scales in the units of the policy's observations."""
    ssp = next((module for module in policy.modules() if isinstance(module, SSP)), None)
    if ssp is None:
        return None
    for module in policy.modules():
        if isinstance(module, CalibratedEncoder) and getattr(module, "ssp", None) is ssp:
            return module.copy_ssp_in_observation_units()
    return ssp


def _make_initial_head(policy: BasePolicy, head: RingHead, layout: RingLayout) -> RingHead:
    """Rebuild `head`, the ring head of `policy`, as it was before training."""
    parameters = policy._get_constructor_parameters()
    has_one_ring = find_decoupled_head(policy) is None
    if has_one_ring:
        parameters["layout"] = layout  # a shuffled layout would otherwise be sampled again
    initial_head = find_ring(type(policy)(**parameters))
    if initial_head is not None and initial_head.n_inputs != head.n_inputs:
        head_kwargs = _RELEASE_0_1_HEAD_KWARGS | {"inputs_per_unit": head.n_inputs // layout.n_actions}
        parameters["head_kwargs"] = head_kwargs | parameters["head_kwargs"]
        initial_head = find_ring(type(policy)(**parameters))
    assert initial_head is not None
    initial_head.cell.input_kernel = head.cell.input_kernel.cpu()  # it is never trained
    if not (has_one_ring and isinstance(head.cell, RingCell)):  # rebuilding may give other random weights or layouts
        initial_head.cell.recurrent_prior = head.cell.recurrent_prior.cpu()
    return initial_head
