"""Measures the CPU time of a call beside a peer's, and the peak memory that it adds, from Linux's /proc."""

import re
import resource
import time
from pathlib import Path

import numpy as np

MIN_ROUND_COUNT = 3
SECONDS_PER_ROW = 1.0
SECONDS_PER_ROUND = 0.003


def read_mebibytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def get_cpu_seconds():
    """Return the CPU time of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_seconds(call):
    """Return the mean CPU time of `call`, over as many calls as fit in one round."""
    call_count = 0
    initial_cpu_seconds = get_cpu_seconds()
    start_time = time.perf_counter()
    while call_count == 0 or time.perf_counter() - start_time < SECONDS_PER_ROUND:
        call()
        call_count += 1
    return (get_cpu_seconds() - initial_cpu_seconds) / call_count


def print_timing(name, call, peer_name="", peer_call=None, step_count=1):
    """Print the median time of `call` per step, and the ratio of `peer_call`'s time to it.

    The two calls alternate, so that a drift in the machine's speed affects both.
    """
    Path("/proc/self/clear_refs").write_text("5")
    initial_mebibytes = read_mebibytes("VmRSS")
    call()
    peak_mebibytes = read_mebibytes("VmHWM") - initial_mebibytes
    rounds = []
    start_time = time.perf_counter()
    while len(rounds) < MIN_ROUND_COUNT or time.perf_counter() - start_time < SECONDS_PER_ROW:
        rounds.append([measure_seconds(call), measure_seconds(peer_call) if peer_call else np.nan])
    seconds, peer_seconds = np.median(rounds, axis=0) / step_count
    comparison = f"{peer_seconds / seconds:7.2f}x {peer_name} ({peer_seconds * 1e6:,.1f} µs)" if peer_call else ""
    print(f"{name:<52}{seconds * 1e6:13,.1f} µs {peak_mebibytes:5.0f} MiB {comparison}", flush=True)
