"""What changes the fingerprint of a script or of an input file, and what does not."""

import hashlib
import os
import re
import subprocess
import sys

import pytest
import yaml

from helpers.hospitals import ROOT
from helpers.workflow import environment, succeeded
from repbench.io import digests
from repbench.pipeline.fingerprints import code_fingerprint, sources_of

SCRIPTS = ROOT / "workflow" / "scripts"
CODE = 'def half(x):\n    """Halve."""\n    return x / 2 + 0\n'


def fingerprint(tmp_path, text):
    script = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
    script.write_text(text)
    return code_fingerprint(script)


@pytest.mark.parametrize(("old", "new"), [("Halve.", "Other words."), ("x / 2", "(x/2)"), ("0\n", "0  # Why.\n\n")])
def test_comments_docstrings_and_layout_are_not_code(tmp_path, old, new):
    assert fingerprint(tmp_path, CODE.replace(old, new)) == fingerprint(tmp_path, CODE)


@pytest.mark.parametrize(
    ("old", "new"), [("/", "//"), ("0", "None"), ("0", "False"), ("0", "0.0"), ("0", "''"), ("(x)", "(x=1)")]
)
def test_any_other_edit_changes_the_fingerprint(tmp_path, old, new):
    assert fingerprint(tmp_path, CODE.replace(old, new)) != fingerprint(tmp_path, CODE)


def test_a_stage_covers_what_it_runs_however_that_is_reached():
    training = set(sources_of(SCRIPTS / "train.py"))
    assert {"repbench.model.token_loss", "repbench.io.storage", "repbench.training.worker"} <= training
    assert not [
        name
        for name in training
        if re.match(r"repbench\.(evaluation|report|cohort|tokens|config\.(arms|settings))", name)
    ]
    assert "template preflight.html" in sources_of(SCRIPTS / "preflight.py")


def test_a_name_that_is_imported_from_a_package_is_covered(tmp_path):
    (tmp_path / "it.py").write_text("from repbench.sources import ANY")
    assert sources_of(tmp_path / "it.py")["repbench.sources"] == ROOT / "src/repbench/sources/__init__.py"


PRINT_RULES = """
import sys
from pathlib import Path
from snakemake.api import ConfigSettings, ResourceSettings, SnakemakeApi

config = ConfigSettings(config={"transfer_data": sys.argv[2], "notes_with_events": True, "gpus": 2})
with SnakemakeApi() as api:
    for rule in api.workflow(ResourceSettings(cores=1), config, snakefile=Path(sys.argv[1]))._workflow.rules:
        if rule.script:
            environment = rule.conda_env({}) if callable(rule.conda_env) else rule.conda_env
            print(rule.name, Path(rule.script).name, rule.params.code, Path(environment).name)
"""


def test_each_rule_has_the_fingerprint_of_its_own_script_and_the_environment_of_its_hardware(tmp_path, simulated_meds):
    arguments = [sys.executable, "-c", PRINT_RULES, ROOT / "Snakefile", simulated_meds]
    result = subprocess.run(arguments, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    succeeded(result)
    rules = [line.split() for line in result.stdout.splitlines()]
    assert not [rule for rule, script, code, _ in rules if code != code_fingerprint(SCRIPTS / script)]
    assert {script for _, script, _, _ in rules} == {path.name for path in SCRIPTS.glob("[!_]*.py")}
    on_gpu = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())["set-resources"]
    environments = {rule: name for rule, _, _, name in rules}
    assert environments == dict.fromkeys(environments, "cpu.yaml") | dict.fromkeys(on_gpu, "gpu.yaml")


def test_an_input_is_read_once_and_an_edit_shows_though_its_size_and_mtime_stay(tmp_path, monkeypatch):
    file, cache = tmp_path / "table.csv", tmp_path / "cache.json"
    file.write_text("a,1")
    before = file.stat()
    assert digests.file_digests([file], cache) == {file: hashlib.sha256(b"a,1").hexdigest()}
    with monkeypatch.context() as patched:
        patched.setattr(digests, "sha256", None)
        assert digests.file_digests([file], cache) == {file: hashlib.sha256(b"a,1").hexdigest()}
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("a,2")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.file_digests([file], cache) == {file: hashlib.sha256(b"a,2").hexdigest()}


def test_what_was_parsed_before_gives_the_same_fingerprints_and_hides_no_edit(tmp_path):
    script, program = tmp_path / "it.py", "print(*stage_fingerprints([Path('it.py')]).values())"
    program = f"from pathlib import Path; from repbench.pipeline.fingerprints import stage_fingerprints; {program}"

    def in_a_new_process(text):
        script.write_text(text)
        return subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True).stdout

    first, again, edited = (
        in_a_new_process(f"import repbench.io.storage\n{text}") for text in (CODE, CODE, CODE + "x = 1")
    )
    assert (tmp_path / ".snakemake/repbench/code.json").exists()
    assert first == again != edited
