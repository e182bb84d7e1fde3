"""The fraction of a search's time outside the network, and the CTRNN beside a plain NumPy version."""

import time
import timeit
from functools import partial

import numpy as np
import torch as th
from timing import print_timing

from sb3_ringattractor import EfficientZero, make_pretrained_env
from sb3_ringattractor.ring import CTRNN
from sb3_ringattractor.search import GumbelSearch
from sb3_ringattractor.zoo_configs.efficientzero import AtariPolicy

SEARCH_COUNT = 20


def time_search(label, model, n_considered):
    policy = model.policy
    network_seconds = []
    with th.no_grad():
        root = policy.make_root_prediction(th.randn(256, policy.body.latent_dim))

    def run_timed_model(state, actions):
        start_time = time.perf_counter()
        prediction = policy.recurrent_inference(state, actions, gamma=0.99, horizon=5)
        network_seconds.append(time.perf_counter() - start_time)
        return prediction

    search = partial(GumbelSearch(16, n_considered), root, run_timed_model, explore=True)
    search()
    network_seconds.clear()
    total_seconds = timeit.timeit(search, number=SEARCH_COUNT)
    overhead = 1 - sum(network_seconds) / total_seconds
    print(f"Search, {label}: {total_seconds / SEARCH_COUNT * 1e3:.1f} ms, {overhead:.0%} of it outside the network")


def simulate_with_numpy(weights, inputs):
    rates = np.full(len(inputs), 0.05)
    inhibition = 0.0
    for _ in range(500):
        rates = rates + 0.02 * (np.maximum(weights @ rates - 6 * inhibition - 1.5 + inputs, 0) - rates)
        inhibition += 0.4 * (max(60 * rates.mean() - inhibition - 7.5, 0) - inhibition)
    return rates.argmax()


def time_ctrnn():
    q_values = np.random.default_rng(0).normal(size=(1, 8))
    sigma = np.full((1, 8), 0.5)
    for label, kwargs in (("all 500 steps", {"tolerance": 0}), ("stopping when settled", {})):
        ctrnn = CTRNN(8, n_neurons=20, **kwargs)
        peer = partial(simulate_with_numpy, ctrnn.weights.astype(float), ctrnn.inputs(q_values, sigma)[0])
        print_timing(f"CTRNN.select, {label}", partial(ctrnn.select, q_values, sigma), "NumPy", peer)


if __name__ == "__main__":
    th.set_num_threads(1)
    time_search("CartPole's network", EfficientZero("MlpPolicy", "CartPole-v1", device="cpu"), 4)
    boxing = make_pretrained_env("dqn/BoxingNoFrameskip-v4")
    time_search("the CPU Atari network", EfficientZero(AtariPolicy, boxing, buffer_size=1, device="cpu"), 8)
    time_ctrnn()
