"""Run a job's script in a fork of a process that has imported the slow libraries, which saves seconds for each job."""

import multiprocessing
import os
import runpy
import signal
import threading
from multiprocessing import connection, forkserver, resource_tracker
from pathlib import Path

# The server takes as long to start as a few jobs do.
MIN_JOBS = 12
# None of these may run a query or a product when it is imported: a fork would lack the threads that this starts.
PRELOADED = (
    *("duckdb", "lightgbm", "numba", "pandas", "polars", "pyarrow.parquet"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf", "matplotlib.figure"),
    *("scipy.stats", "sklearn.linear_model", "snakemake.cli", "statsmodels.stats.multitest"),
    *("repbench.config.settings", "repbench.model.backbones", "repbench.model.pretrain", __name__),
)
# Snakemake sets these anew for each job that it starts itself. Libraries read them when they load.
THREAD_LIMITS = [f"{name}_NUM_THREADS" for name in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")]
GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
# Starting a process polls the others, and of two threads that read one exit status, the second gets a wrong one.
_POLLING = threading.Lock()


def start_server() -> bool:
    """Returns False if it can't start, as where the temporary folder's path is too long for a socket."""
    forkserver.set_forkserver_preload(list(PRELOADED))
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    try:
        resource_tracker.ensure_running()
        # The server must outlive a signal to the whole run, to report on the trainings that then save.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        forkserver.ensure_running()
    except OSError:
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    return True


def can_fork(threads: int, gpus: int) -> bool:
    """The server's libraries are set to one thread, and a GPU's driver may not survive a fork."""
    return threads == 1 and not (gpus and any(map(os.path.exists, GPU_DEVICES)))


def run_forked(script: Path, environment: dict[str, str]) -> int:
    """Run the script to its end, and return its exit status."""
    process = multiprocessing.get_context("forkserver").Process(target=_run_as_main, args=(script, environment))
    with _POLLING:
        process.start()
    connection.wait([process.sentinel])
    with _POLLING:
        process.join()
    return process.exitcode or 0


def _run_as_main(script: Path, environment: dict[str, str]) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.environ.update(environment)
    runpy.run_path(str(script), run_name="__main__")
