"""The program of a worker process: it reads pickled jobs from standard input, and replies on standard output."""

import contextlib
import importlib
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import IO

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.studies.job import Job, RunResult, RunSpec
from sb3_ringattractor.zoo.fingerprint import identify_packages
from sb3_ringattractor.zoo.local_modules import (
    add_module_directory,
    allow_modules,
    import_gym_packages,
    override_modules,
)


def serve_jobs(temporary_directory: Path) -> None:
    """Run jobs until the parent process exits, and then delete `temporary_directory`."""
    # The Zoo treats Ctrl-C as the end of training, so an interrupted run would be reported as finished.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reply_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the run's own output goes to the log
    # On Windows, a DLL's initializer blocks while another thread has a read pending on standard input (cpython#78961).
    # So jobs arrive on another descriptor, and the libraries known to block are loaded before the reader starts.
    request_pipe = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as null_device:
        os.dup2(null_device.fileno(), 0)
    importlib.import_module("scipy.linalg")
    # Imported after the redirection, because an import may print.
    from sb3_ringattractor.studies.run import train_and_evaluate

    jobs: queue.Queue[Job] = queue.Queue()
    threading.Thread(target=_receive_jobs, args=(request_pipe, jobs, temporary_directory), daemon=True).start()
    prepared_fingerprints = set()  # their modules are already imported, so later edits on disk have no effect
    while True:
        job = jobs.get()
        start_time = time.monotonic()
        with tempfile.TemporaryDirectory(dir=temporary_directory) as log_directory:
            try:
                if job.spec.fingerprint not in prepared_fingerprints:
                    _prepare_imports(job.spec, temporary_directory / "sources")
                    prepared_fingerprints.add(job.spec.fingerprint)
                import_gym_packages(job.spec.gym_packages)
                record = train_and_evaluate(job, Path(log_directory))
                files = _read_files(Path(log_directory))
                result = RunResult(record, files, wall_seconds=time.monotonic() - start_time)
            except Exception:
                result = RunResult(error=traceback.format_exc())
        pickle.dump(result, reply_pipe)
        reply_pipe.flush()


def _receive_jobs(request_pipe: IO[bytes], jobs: queue.Queue[Job], temporary_directory: Path) -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            jobs.put(pickle.load(request_pipe))
    # The parent process has exited, so the result of a run in progress could not be saved.
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os._exit(0)


def _read_files(directory: Path) -> dict[str, bytes]:
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def _prepare_imports(spec: RunSpec, fallback_directory: Path) -> None:
    """Verify that this process has the code of `spec`, and make the user's modules importable."""
    # The originals are preferred, because the modules may read data files beside them.
    source_roots = _find_source_roots(spec)
    if source_roots is None:
        _write_sources(spec.code.sources, fallback_directory)
        source_roots = [str(fallback_directory)]
    override_modules(source_roots, {Path(path).parts[0].removesuffix(".py") for path in spec.code.sources})
    for source_root in source_roots:
        add_module_directory(source_root)
    expected_packages = spec.code.packages
    differences = [
        f"{name} is {actual} instead of {expected_packages[name]}"
        for name, actual in identify_packages(expected_packages).items()
        if actual != expected_packages[name]
    ]
    if differences:
        raise UserError(
            f"The worker's code differs from that with which compare started: {'; '.join(differences)}. "
            "Install the same versions on every worker, and do not modify them during a study"
        )
    allow_modules(spec.referenced_modules)


def _find_source_roots(spec: RunSpec) -> list[str] | None:
    """Return the import directories of the user's modules, or None if any file is missing here or has changed."""
    source_roots = set()
    for path, source in spec.code.sources.items():
        source_root = next((root for root in spec.search_path if Path(root, path).is_file()), None)
        if source_root is None or Path(source_root, path).read_bytes() != source:
            return None
        source_roots.add(source_root)
    return sorted(source_roots)


def _write_sources(sources: dict[str, bytes], directory: Path) -> None:
    for path, source in sources.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(source)


if __name__ == "__main__":
    serve_jobs(Path(sys.argv[1]))
