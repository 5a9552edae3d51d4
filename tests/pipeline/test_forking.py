"""A forked job behaves as one that was started anew."""

import json
import subprocess
import sys

from helpers.workflow import write
from repbench.pipeline import forking

JOB = """
import json, os, signal, sys, time
was_imported = "torch" in sys.modules
import numpy, polars, torch
facts = [was_imported, torch.get_num_threads(), os.environ["MARK"], hasattr(numpy, "changed")]
numpy.changed = True
total = polars.DataFrame({"n": range(100_000)}).lazy().group_by(polars.col("n") % 7).len().sum().collect()["len"][0]
sys.stdout.write(json.dumps([*facts, total]) + "\\n")
if os.environ["MARK"] == "11":
    signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.5), sys.exit(11)))
    os.kill(os.getppid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)
    sys.exit(99)
sys.exit(int(os.environ["MARK"]))
"""
RUN = """
from concurrent.futures import ThreadPoolExecutor
from repbench.pipeline import forking
assert forking.start_server()
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda n: forking.run_forked("job.py", {"MARK": str(n)}), range(12))))
"""


def test_jobs_find_the_libraries_loaded_share_no_state_and_return_their_own_status(tmp_path):
    """The last job and the server get a signal, and the job takes a while to save."""
    write(tmp_path / "job.py", JOB)
    ended = subprocess.run([sys.executable, "-c", RUN], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    *jobs, statuses = map(json.loads, ended.stdout.splitlines())
    assert statuses == list(range(12))
    assert sorted(jobs) == sorted([True, 1, str(n), False, 100_000] for n in range(12))


def test_a_job_with_threads_or_a_gpu_starts_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(forking, "GPU_DEVICES", [tmp_path / "gpu"])
    assert (forking.can_fork(threads=1, gpus=1), forking.can_fork(threads=2, gpus=0)) == (True, False)
    write(tmp_path / "gpu")
    assert (forking.can_fork(threads=1, gpus=1), forking.can_fork(threads=1, gpus=0)) == (False, True)
