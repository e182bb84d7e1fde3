"""Runs jobs in a child process, on this machine or on a Dask worker. `worker_main` is the child's program.

A run needs its own process: it uses the global random generators, is timed by the process clock, and may crash.
Each calling thread reuses its child, because starting one takes seconds.
"""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sb3_ringattractor.studies.job import Job, RunResult
from sb3_ringattractor.zoo.fingerprint import CodeIdentity, RunCode

_SINGLE_THREAD_VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_LOG_TAIL_LENGTH = 2000


class _WorkerProcess:
    """A child process for the jobs whose local modules are `sources`."""

    def __init__(self, sources: dict[str, bytes]) -> None:
        self.sources = sources
        self.packages: CodeIdentity = {}  # of all its jobs so far
        self.directory = Path(tempfile.mkdtemp(prefix="sb3-ring-"))
        self.log_path = self.directory / "log"
        with self.log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sb3_ringattractor.studies.worker_main", str(self.directory)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                env=_build_child_environment(),
            )

    def can_run(self, code: RunCode) -> bool:
        """Return False if the process may have imported another version of a module in `code`."""
        has_same_packages = all(self.packages.get(name, version) == version for name, version in code.packages.items())
        return has_same_packages and self.sources == code.sources

    def run_job(self, job: Job) -> RunResult:
        """Send `job` to the process, and wait for its result or its exit."""
        self.packages |= job.spec.code.packages
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        try:
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            log_tail = self.log_path.read_text("utf-8", errors="replace")[-_LOG_TAIL_LENGTH:]
            return RunResult(error=f"{log_tail}\n{_describe_exit_code(self.process.wait())}")

    def close(self) -> None:
        """Kill the process, and delete its temporary directory."""
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)


_workers_by_thread: dict[int, _WorkerProcess] = {}


def run_isolated(job: Job) -> RunResult:
    """Run `job` in the calling thread's child process, which is replaced after a failure."""
    thread_id = threading.get_ident()
    if thread_id in _workers_by_thread and not _workers_by_thread[thread_id].can_run(job.spec.code):
        _workers_by_thread.pop(thread_id).close()
    if thread_id not in _workers_by_thread:
        _workers_by_thread[thread_id] = _WorkerProcess(job.spec.code.sources)
    result = _workers_by_thread[thread_id].run_job(job)
    if result.error is not None:
        _workers_by_thread.pop(thread_id).close()
    return result


@contextlib.contextmanager
def open_local_executor(n_workers: int) -> Iterator[ThreadPoolExecutor]:
    """Yield an executor of `n_workers` threads for `run_isolated`. On exit, their child processes are killed."""
    executor = ThreadPoolExecutor(n_workers)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for worker in list(_workers_by_thread.values()):
            worker.process.kill()
        executor.shutdown()
        while _workers_by_thread:
            _, worker = _workers_by_thread.popitem()
            worker.close()


def _build_child_environment() -> dict[str, str]:
    environment = os.environ | _SINGLE_THREAD_VARIABLES | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    # Dask's nanny sets this. It disables glibc's dynamic mmap threshold, so that every update page-faults its tensors.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    return environment


def _describe_exit_code(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The process exited with code {exit_code}"
    hint = ", which usually means that the machine ran out of memory" if -exit_code == signal.SIGKILL else ""
    return f"The process was terminated by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
