"""`data=mimic-iv-demo` and `data=physionet-2012`, against a server of our own on loopback."""

import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

from helpers.challenge import record, write_challenge
from helpers.hospitals import plan, read_meds
from helpers.raw_mimic import EVENTS, write_raw
from helpers.workflow import jobs_to_run, snakemake, succeeded
from repbench.errors import RepbenchError
from repbench.sources.download import download, downloaded_digests
from repbench.sources.layout import read_description


@pytest.fixture
def served(tmp_path):
    folder = write_raw(tmp_path / "served")
    (folder / "hosp/d_labitems.csv").write_text("itemid,label\n50971,Potassium\n")
    (folder / "icu/d_items.csv").write_text("itemid,label\n220045,Heart Rate\n")
    for path in list(folder.rglob("*.csv")):
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    (folder / "LICENSE.txt").write_text("Terms")
    write_challenge(folder, a=[record(1)], b=[record(2, died=1)], c=[record(3)])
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
    (run,) = (json.loads(path.read_text()) for path in (folder / "results/runs").iterdir())
    assert run["inputs"]["hosp/emar.csv.gz"] == hashlib.sha256((served / "hosp/emar.csv.gz").read_bytes()).hexdigest()
    assert not jobs_to_run(folder, target, data="mimic-iv-demo", demo_url=f"{url}mirror")


@pytest.mark.workflow
def test_the_challenge_is_fetched_once_and_labelled(tmp_path, served, url):
    folder, target, config = tmp_path / "run", "results/cohort/labels.parquet", {"data": "physionet-2012"}
    succeeded(snakemake(folder, target, demo_url=url, **config))
    assert pl.read_parquet(folder / target).filter(outcome="mortality")["value"].to_list() == [0, 1, 0]
    files = [*served.glob("set-*"), *served.glob("Outcomes-*")]
    digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    (run,) = (json.loads(path.read_text()) for path in (folder / "results/runs").iterdir())
    assert run["inputs"] == downloaded_digests(folder / "results/download/physionet-2012") == digests
    assert not jobs_to_run(folder, target, demo_url=f"{url}mirror", **config)


@pytest.mark.parametrize(
    ("data", "name", "content", "message"),
    [
        (
            "mimic-iv-demo",
            "icu/chartevents.csv.gz",
            b"cut short",
            "chartevents.csv.gz does not match its published checksum",
        ),
        ("mimic-iv-demo", "icu/chartevents.csv.gz", None, "Can't download .*chartevents.csv.gz: 404"),
        ("mimic-iv-demo", "SHA256SUMS.txt", b"<html>Log in</html>", "SHA256SUMS.txt has no checksum for LICENSE.txt"),
        ("physionet-2012", "set-c.tar.gz", b"cut short", "set-c.tar.gz does not match its published checksum"),
        ("physionet-2012", "Outcomes-b.txt", None, "Can't download .*Outcomes-b.txt: 404"),
    ],
)
def test_a_bad_download_is_named_and_leaves_nothing(tmp_path, served, url, data, name, content, message):
    (served / name).unlink() if content is None else (served / name).write_bytes(content)
    with pytest.raises(RepbenchError, match=message):
        download(url, plan(data=data).source.download.files, tmp_path / "download" / "demo")
    assert not list(tmp_path.glob("download/*"))
