"""AdamW with minimal Python overhead around torch's fused kernel."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import torch as th
from torch.optim.adamw import adamw
from torch.optim.optimizer import ParamsT

from sb3_ringattractor.checks import get_parameters

_FLUSH_INTERVAL = 100
_FLUSH_THRESHOLD = 1e-30


class FastAdam(th.optim.Optimizer):
    """The update of `torch.optim.AdamW`, without weight decay by default.

    :param params: The parameters or parameter groups to optimize.
    :param lr: The learning rate.
    :param betas: The decay rates of the first and second moments.
    :param eps: Added to the square root of the second moment.
    :param weight_decay: The decoupled weight decay. It applies only to matrices and convolution kernels, because it
        would pull a parameter that is stored as a logarithm, such as τ or β, towards 1.
    """

    _update_count = 0  # a class attribute, because copying an optimizer drops its own attributes

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        # "fused" makes load_state_dict keep the step counts on the parameters' device.
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "fused": True})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load the state of a `FastAdam` or of `torch.optim.Adam`, which `qrdqn` used in release 0.1.0."""
        groups = [group | {"fused": True} for group in state_dict["param_groups"]]
        super().load_state_dict(state_dict | {"param_groups": groups})

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear all gradients: to None if `set_to_none`, and otherwise to zero."""
        if not set_to_none:
            super().zero_grad(set_to_none)
            return
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update each parameter that has a gradient, and return the loss from `closure` if one is given."""
        loss = None
        if closure is not None:
            with th.enable_grad():
                loss = closure()
        with th.no_grad():
            for group in self.param_groups:
                parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
                if group["weight_decay"]:
                    matrices = [parameter for parameter in parameters if parameter.ndim > 1]
                    self._update_parameters(matrices, group, group["weight_decay"])
                    parameters = [parameter for parameter in parameters if parameter.ndim <= 1]
                self._update_parameters(parameters, group, weight_decay=0.0)
        self._update_count += 1
        if self._update_count % _FLUSH_INTERVAL == 0:
            self._flush_denormals()
        return loss

    def _update_parameters(self, parameters: list[th.Tensor], group: dict[str, Any], weight_decay: float) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["step"] = th.zeros((), dtype=th.float32, device=parameter.device)
                state["exp_avg"] = th.zeros_like(parameter)
                state["exp_avg_sq"] = th.zeros_like(parameter)
        adamw(
            parameters,
            grads=cast(list[th.Tensor], [parameter.grad for parameter in parameters]),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=weight_decay,
            eps=group["eps"],
            maximize=False,
        )

    def _flush_denormals(self) -> None:
        """Zero the moments of inactive units, which otherwise decay to denormal floats that are slow on many CPUs."""
        for state in self.state.values():
            for moment in (state["exp_avg"], state["exp_avg_sq"]):
                th.hardshrink(moment, _FLUSH_THRESHOLD, out=moment)


def choose_optimizer_class(optimizer_kwargs: Mapping[str, object]) -> type[th.optim.Optimizer]:
    """Return `FastAdam`, or SB3's default if `optimizer_kwargs` has an option that only it knows, such as `amsgrad`."""
    return FastAdam if set(optimizer_kwargs) <= set(get_parameters(FastAdam)) else th.optim.Adam
