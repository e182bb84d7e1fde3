"""The recurrent layer of a ring head: one unit per action, with weights that decay with distance."""

import math

import numpy as np
import torch as th
from torch import nn

from sb3_ringattractor.checks import check_count, check_fraction, check_positive
from sb3_ringattractor.ring.circulant import apply_weights, is_circulant, to_dense
from sb3_ringattractor.ring.layout import RingLayout, migrate_layout_tensor
from sb3_ringattractor.tensors import StateDict

MAX_KERNEL_SIZE = 2**24
MAX_DENSE_ACTIONS = 128  # above this, FFTs are faster than matrix products

_DECAY_PER_SLOT = 0.9 / 8  # the paper's λ on its ring of eight, as the same angle on any ring
_DEFAULT_FLAT = 0.5
_DEFAULT_RECURRENT_GAIN = 0.25


class Cell(nn.Module):
    """The recurrence h' = f(x·W_in/τ + h·W_rec) of Saura et al. (2025), applied to each sample independently.

    W_in is fixed; W_rec and τ are learned. Both matrices are indexed (source, target). A circulant matrix is stored
    as its first column. W_rec is `recurrent_prior + recurrent_rate · recurrent_weight`. That parameter starts at
    zero, so weight decay and resets return W_rec to its initial value.

    :param input_kernel: W_in, shape (n_inputs, n_actions).
    :param recurrent_weight: The initial W_rec, shape (n_actions, n_actions).
    :param tau: The initial τ.
    :param leak: The linear fraction of the activation f(z) = (1 - leak)·tanh(z) + leak·z. With the paper's 0,
        large returns saturate the units, which then stop learning.
    :param recurrent_rate: The learning rate of W_rec, relative to that of other weights.
    """

    input_kernel: th.Tensor
    recurrent_prior: th.Tensor

    def __init__(
        self,
        input_kernel: th.Tensor,
        recurrent_weight: th.Tensor,
        tau: float = 10.0,
        leak: float = 0.25,
        recurrent_rate: float = 0.02,
    ) -> None:
        super().__init__()
        check_positive(tau=tau)
        check_fraction(leak=leak, recurrent_rate=recurrent_rate)
        self.leak = leak
        self.recurrent_rate = recurrent_rate
        self.register_buffer("input_kernel", input_kernel)
        self.register_buffer("recurrent_prior", recurrent_weight)
        self.recurrent_weight = nn.Parameter(th.zeros_like(recurrent_weight))
        self.log_tau = nn.Parameter(th.tensor(math.log(tau)))

    def get_effective_weights(self) -> tuple[th.Tensor, th.Tensor]:
        """Return the dense matrices that the cell applies.

        :return: W_in, shape (n_inputs, n_actions), and W_rec, shape (n_actions, n_actions).
        """
        input_weight, recurrent_weight = self._compute_weights()
        if is_circulant(recurrent_weight):
            return to_dense(input_weight), to_dense(recurrent_weight)
        return input_weight, recurrent_weight

    def forward(self, inputs: th.Tensor, state: th.Tensor | None = None, steps: int = 1) -> th.Tensor:
        """Apply the recurrence `steps` times to constant inputs.

        :param inputs: Shape (batch, n_inputs).
        :param state: The initial activity, shape (batch, n_actions). None is zero.
        :param steps: The number of settling steps.
        :return: The activity, shape (batch, n_actions).
        """
        drive, recurrent_weight = self._compute_drive(inputs)
        return self._settle(drive, state, recurrent_weight, steps)

    def unroll(
        self, inputs: th.Tensor, state: th.Tensor | None = None, starts: th.Tensor | None = None, steps: int = 1
    ) -> th.Tensor:
        """Apply `forward` along a sequence, carrying the activity from each time step to the next.

        :param inputs: Shape (time, batch, n_inputs).
        :param state: The initial activity, shape (batch, n_actions). None is zero.
        :param starts: Shape (time, batch): 1 where an episode starts, which resets the activity.
        :param steps: The number of settling steps per time step.
        :return: The activity, shape (time, batch, n_actions).
        """
        drives, recurrent_weight = self._compute_drive(inputs)
        state_masks = None if starts is None else (1 - starts.to(drives.dtype))[..., None].unbind()
        states = []
        for time_index, drive in enumerate(drives):
            if state is not None and state_masks is not None:
                state = state * state_masks[time_index]
            state = self._settle(drive, state, recurrent_weight, steps)
            states.append(state)
        return th.stack(states)

    def _compute_weights(self) -> tuple[th.Tensor, th.Tensor]:
        """Return W_in and W_rec in their stored form, which is dense or circulant."""
        return self.input_kernel, self.recurrent_prior.add(self.recurrent_weight, alpha=self.recurrent_rate)

    def _compute_drive(self, inputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Return x·W_in/τ and W_rec."""
        input_weight, recurrent_weight = self._compute_weights()
        product = apply_weights(inputs, input_weight, is_circulant(recurrent_weight))
        return product / self.log_tau.exp(), recurrent_weight

    def _settle(self, drive: th.Tensor, state: th.Tensor | None, recurrent_weight: th.Tensor, steps: int) -> th.Tensor:
        if state is None:
            state = self._activate(drive)
            steps -= 1
        for _ in range(steps):
            state = self._activate(drive + apply_weights(state, recurrent_weight, is_circulant(recurrent_weight)))
        return state

    def _activate(self, total_input: th.Tensor) -> th.Tensor:
        return total_input.tanh().lerp(total_input, self.leak)

    def _load_from_state_dict(self, state_dict: StateDict, prefix: str, *args: object, **kwargs: object) -> None:
        # Release 0.1.0 stored all of W_rec in the parameter.
        prior_key = f"{prefix}recurrent_prior"
        weight_key = f"{prefix}recurrent_weight"
        if prior_key not in state_dict and weight_key in state_dict:
            state_dict[prior_key] = state_dict[weight_key]
            state_dict[weight_key] = th.zeros_like(state_dict[weight_key])
        # Its matrices are dense on a ring of any size. They are resized in place, since optimizers hold them.
        n_actions = len(self.recurrent_weight)
        if weight_key in state_dict and state_dict[weight_key].shape == (n_actions, n_actions):
            for tensor in (self.input_kernel, self.recurrent_prior, self.recurrent_weight):
                if tensor.shape[1] != n_actions:
                    tensor.data = tensor.new_zeros(len(tensor), n_actions)
        migrate_layout_tensor(state_dict, f"{prefix}places")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class RingCell(Cell):
    """A `Cell` whose matrices both start as exp(-distance/λ).

    The inputs are spread evenly over the positions of the actions. Weights between two rings are multiplied by a
    learned κ, and a centre inhibits the units around it.

    On one evenly spaced ring of more than 128 actions, with one input per action and no `persistence`, both matrices
    are circulant: W_rec learns one weight per offset, and a step costs O(n log n) in place of O(n²).

    :param n_inputs: The width of the input.
    :param layout: The positions of the actions.
    :param decay: λ, in slots. By default 0.9 for every 8 slots.
    :param coupling: The initial κ.
    :param recurrent_gain: An upper bound on the initial spectral norm of W_rec. Below 1, settling converges.
        By default 0.25, or 1 with `persistence`.
    :param normalize: Apply `flat` and `recurrent_gain`, give centres their own inputs, and scale each unit's input
        weights to unit length. False keeps the paper's raw exponentials, whose gain grows with λ and `n_inputs`.
    :param persistence: The fraction of W_rec that is self-excitation, for memory. The remainder is the ring's
        weights minus their mean, scaled so that each step multiplies a bump by `recurrent_gain`.
    :param flat: The fraction of W_in that connects each input to its own action only, by default 0.5. It lets the
        cell distinguish neighbours as a linear layer does, so that a wrong layout costs little.
    :param kwargs: `tau`, `leak` and `recurrent_rate`, for `Cell`.
    """

    input_crosses: th.Tensor  # the cross-ring masks of W_in and W_rec
    recurrent_crosses: th.Tensor
    places: th.Tensor  # the layout tensor

    def __init__(
        self,
        n_inputs: int,
        layout: RingLayout,
        decay: float | None = None,
        coupling: float = 0.1,
        recurrent_gain: float | None = None,
        normalize: bool = True,
        persistence: float | None = None,
        flat: float | None = None,
        **kwargs: float,
    ) -> None:
        n_actions = layout.n_actions
        check_count("n_inputs", n_inputs, high=MAX_KERNEL_SIZE // n_actions)
        if flat and not normalize:
            raise ValueError(f"flat={flat} needs normalize=True")
        if recurrent_gain is None:
            recurrent_gain = _DEFAULT_RECURRENT_GAIN if persistence is None else 1.0
        if flat is None:
            flat = _DEFAULT_FLAT
        if decay is None:
            decay = _DECAY_PER_SLOT * layout.n_slots
        check_positive(decay=decay, recurrent_gain=recurrent_gain)
        check_fraction(persistence=persistence or 0, flat=flat)
        if not 0 <= coupling < 1:
            raise ValueError(f"coupling must be at least 0 and below 1, got {coupling}")

        can_be_circulant = n_inputs == n_actions > MAX_DENSE_ACTIONS and persistence is None
        targets = np.arange(1 if can_be_circulant and layout == RingLayout.single(n_actions) else n_actions)
        input_positions = np.arange(n_inputs) * n_actions / n_inputs
        nearest_positions = np.floor(input_positions + 0.5)
        input_actions = nearest_positions.astype(int) % n_actions
        cross_ring_mask = layout.get_cross_ring_mask(targets)
        couplings = np.where(cross_ring_mask, coupling, 1.0)

        input_distances = layout.compute_distances(input_actions, input_positions - nearest_positions, targets)
        input_kernel = np.exp(-input_distances / decay)
        recurrent_weight = np.exp(-layout.compute_distances(targets=targets) / decay)
        recurrent_weight[np.ix_(layout.is_centre, ~layout.is_centre[targets])] *= -1
        if normalize:
            if n_inputs >= n_actions:
                # A centre is adjacent to every unit, so shared inputs would only give it the ring's mean.
                input_kernel *= layout.is_centre[input_actions, None] == layout.is_centre[targets]
            input_couplings = couplings[input_actions]
            shared_kernel = _normalize_columns(input_kernel, input_couplings)
            own_kernel = _normalize_columns(input_actions[:, None] == targets, input_couplings)
            input_kernel = _normalize_columns(flat * own_kernel + (1 - flat) * shared_kernel, input_couplings)
            # The absolute weights are symmetric, so their largest column sum bounds the spectral norm.
            recurrent_weight *= recurrent_gain / np.abs(recurrent_weight * couplings).sum(axis=0).max()
        if persistence is not None and n_actions > 1:
            recurrent_weight = recurrent_gain * _add_persistence(recurrent_weight, couplings, persistence)

        super().__init__(_to_weight_tensor(input_kernel), _to_weight_tensor(recurrent_weight), **kwargs)
        self.n_slots = layout.n_slots
        self.coupling = nn.Parameter(th.tensor(float(coupling))) if layout.n_rings > 1 else None
        # The layout is saved with the weights, because another seed would shuffle it differently.
        self.register_buffer("places", layout.to_tensor())
        if self.coupling is not None:
            self.register_buffer("input_crosses", th.tensor(cross_ring_mask[input_actions], dtype=th.float32))
            self.register_buffer("recurrent_crosses", th.tensor(cross_ring_mask, dtype=th.float32))

    @property
    def layout(self) -> RingLayout:
        """The layout that the weights were built for."""
        return RingLayout.from_tensor(self.places, self.n_slots)

    def _compute_weights(self) -> tuple[th.Tensor, th.Tensor]:
        input_weight, recurrent_weight = super()._compute_weights()
        if self.coupling is None:
            return input_weight, recurrent_weight
        coupling_offset = self.coupling - 1
        return (
            input_weight.addcmul(input_weight * self.input_crosses, coupling_offset),
            recurrent_weight.addcmul(recurrent_weight * self.recurrent_crosses, coupling_offset),
        )


def _normalize_columns(weights: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    """Scale each column of `weights` to unit length after multiplication by `couplings`."""
    return weights / np.linalg.norm(weights * couplings, axis=0).clip(min=1e-12)


def _add_persistence(weights: np.ndarray, couplings: np.ndarray, persistence: float) -> np.ndarray:
    """Mix the identity matrix, with weight `persistence`, into the centred `weights` of unit spectral norm."""
    centred = weights - (weights * couplings).sum(axis=0) / couplings.sum(axis=0)
    spectral_norm = np.linalg.norm(centred * couplings, 2)
    return (1 - persistence) * centred / spectral_norm + persistence * np.eye(len(weights))


def _to_weight_tensor(weights: np.ndarray) -> th.Tensor:
    # Distant weights on a large ring underflow, and denormal floats make a matrix product many times slower.
    return th.tensor(np.where(np.abs(weights) < 1e-10, 0, weights), dtype=th.float32)
