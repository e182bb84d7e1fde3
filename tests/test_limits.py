import sys

import psutil
import pytest
import torch as th
from gymnasium import spaces

from sb3_ringattractor import BayesianDQN, EfficientZero, OnlineActorCritic
from sb3_ringattractor.policies import HexSSPExtractor, TabularExtractor
from sb3_ringattractor.ring import CTRNN, RingHead, RingLayout, RNNHead
from sb3_ringattractor.search import GumbelSearch, Prediction
from sb3_ringattractor.ssp import GridCells, HexSSP, RandomSSP

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

BOX = spaces.Box(-1, 1, (4,))
ROOT_PREDICTION = Prediction(th.zeros(1000), logits=th.zeros(1000, 100), value=th.zeros(1000))
CARTPOLE = {"env": "CartPole-v1", "device": "cpu"}
OVERSIZED_CONSTRUCTORS = {
    "dimensions": lambda: HexSSP(10**6),
    "rotations": lambda: HexSSP(4, 10**9),
    "scales": lambda: HexSSP(4, 3, 10**9),
    "random frequencies": lambda: RandomSSP(4, 10**10 + 1),
    "decoding": lambda: HexSSP(2).decode(HexSSP(2).encode([0, 0]), -1e9, 1e9),
    "grid cells": lambda: GridCells(HexSSP(4), 10**9, encoders="random"),
    "observations": lambda: HexSSPExtractor(spaces.Box(-1, 1, (10**5,))),
    "table": lambda: TabularExtractor(BOX, 1000),
    "actions": lambda: RingLayout.single(10**9),
    "ring inputs": lambda: RingHead(64, 4096, inputs_per_unit=1000),
    "rnn inputs": lambda: RNNHead(64, 4096, inputs_per_unit=1000),
    "neurons": lambda: CTRNN(8, n_neurons=10**9),
    "simulations": lambda: GumbelSearch(10**9),
    "trees": lambda: GumbelSearch(4096)(ROOT_PREDICTION, None),
    "posterior": lambda: BayesianDQN("HexSSPPolicy", policy_kwargs={"net_arch": [8, 20_000]}, **CARTPOLE),
    "online table": lambda: OnlineActorCritic(
        "TabularPolicy", policy_kwargs={"features_extractor_kwargs": {"bins": 1000}}, **CARTPOLE
    ),
    "bins": lambda: EfficientZero("MlpPolicy", policy_kwargs={"n_bins": 10**10}, **CARTPOLE),
}


@pytest.fixture
def limit_address_space():
    original_limits = resource.getrlimit(resource.RLIMIT_AS)
    _, hard_limit = original_limits
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, hard_limit))
    yield
    resource.setrlimit(resource.RLIMIT_AS, original_limits)


@pytest.mark.skipif(th.cuda.is_available(), reason="CUDA reserves address space far beyond the limit")
@pytest.mark.usefixtures("limit_address_space")
@pytest.mark.parametrize("name", OVERSIZED_CONSTRUCTORS)
def test_oversized_argument_raises_before_allocation(name):
    with pytest.raises(ValueError, match=r"an integer from|limit of|at most|more than"):
        OVERSIZED_CONSTRUCTORS[name]()
