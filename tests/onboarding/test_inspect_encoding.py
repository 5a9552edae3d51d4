"""`repbench inspect` on a table that is not UTF-8."""

import pytest

from helpers.meds_folders import NOT_DECODED, saved
from repbench.cli import main
from repbench.config.site import read_site


def test_inspect_takes_an_encoding_and_counts_patients_before_it_shows_a_code(tmp_path, capsys):
    rows = [f"{n},2150-01-01 08:00,{code}" for n in range(11) for code in ("Admission", "Discharge", "Lab_µ/K")]
    text = "\n".join(["subject_id,time,code", *rows, *["1,2150-01-01 09:00,Smith"] * 30])
    command = ["inspect", saved(tmp_path / "in", {"0.csv": text.encode("cp1252")}), "-o", str(tmp_path / "site.yaml")]
    with pytest.raises(SystemExit, match=NOT_DECODED):
        main(command)
    main([*command, "--encoding", "cp1252"])
    assert read_site(tmp_path / "site.yaml", "cp1252").coding.families == {"lab": ("Lab_µ/*",)}
    shown = capsys.readouterr().out
    assert ("Lab_µ/K" in shown, "Smith" in shown) == (True, False)
