"""`data=mimic-iv-demo`, against a server of our own on loopback."""

import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from helpers.hospitals import read_meds
from helpers.raw_mimic import EVENTS, write_raw
from helpers.workflow import jobs_to_run, snakemake, succeeded
from repbench.errors import RepbenchError
from repbench.sources.layout import read_description
from repbench.sources.mimic.download import download_demo


@pytest.fixture
def served(tmp_path):
    folder = write_raw(tmp_path / "served")
    for path in list(folder.rglob("*.csv")):
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    (folder / "LICENSE.txt").write_text("Terms")
    files = [path for path in folder.rglob("*") if path.is_file()]
    lines = [f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.relative_to(folder)}\n" for path in files]
    (folder / "SHA256SUMS.txt").write_text("".join(lines))
    return folder


@pytest.fixture
def url(served, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.workflow
def test_the_demo_is_fetched_once_by_a_local_rule(tmp_path, served, url):
    folder, target = tmp_path / "run", "results/meds"
    assert jobs_to_run(folder, data="mimic-iv-demo", demo_url=url)["download"] == 1
    succeeded(snakemake(folder, target, data="mimic-iv-demo", demo_url=url))
    assert read_description(folder / target)["data"] == "mimic-iv-demo"
    assert len(read_meds(folder / target)) == len(EVENTS)
    (record,) = (json.loads(path.read_text()) for path in (folder / "results/runs").iterdir())
    assert (
        record["inputs"]["hosp/emar.csv.gz"] == hashlib.sha256((served / "hosp/emar.csv.gz").read_bytes()).hexdigest()
    )
    assert not jobs_to_run(folder, target, data="mimic-iv-demo", demo_url=f"{url}mirror")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("icu/chartevents.csv.gz", b"cut short", "chartevents.csv.gz does not match its published checksum"),
        ("icu/chartevents.csv.gz", None, "Can't download .*chartevents.csv.gz: 404"),
        ("SHA256SUMS.txt", b"<html>Please log in</html>", "SHA256SUMS.txt has no checksum for LICENSE.txt"),
    ],
)
def test_a_bad_download_is_named_and_leaves_nothing(tmp_path, served, url, name, content, message):
    (served / name).unlink() if content is None else (served / name).write_bytes(content)
    with pytest.raises(RepbenchError, match=message):
        download_demo(url, tmp_path / "download" / "demo")
    assert not list(tmp_path.glob("download/*"))
