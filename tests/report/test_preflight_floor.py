"""The preflight page's counts of rows need as many patients as the floor, however many rows they have."""

import re

import polars as pl
import pytest

from helpers.hospitals import at, event, rows_of, stay
from helpers.pages import text_of
from helpers.workflow import SMALL, snakemake, succeeded

K, SUGAR = "LAB//50971//mEq/L", "LAB//50931//mg/dL"


def write_ward(folder, owner):
    """Each oddity has a number of rows of its own, and `owner` gives the patient of each row."""
    usual = [stay(n, event(2, K, 4), event(30, SUGAR, 100 + n % 9), start=1) for n in range(1, 301)]

    def odd(count, row, **columns):
        return [{"subject_id": owner(n), "hadm_id": owner(n), **row(n), **columns} for n in range(count)]

    spans = [(n, 200 * (n + 1)) for n in range(53)]
    rows = rows_of(
        *usual,
        odd(37, lambda n: event(3.1 + n, None)),
        odd(41, lambda n: event(3.1 + n, K, 4), hadm_id=None),
        odd(43, lambda n: event(3.1 + n, K, 4, began=2)),
        odd(47, lambda n: event(3.1 + n, f"LAB//9{n}//x")),
        odd(59, lambda n: event(24 * (1 + n % 3), "LAB//59999//x", n)),
        *(stay(1000 + n, event(t + 30, "LAB//50931//odd", 5), start=t, end=t + 99, patient=owner(n)) for n, t in spans),
    )
    (folder / "data").mkdir(parents=True)
    rows.write_parquet(folder / "data" / "0.parquet")
    labels = [(n, at(40), n % 2 == 0) for n in range(1, 301)] + [(owner(n), at(5), True) for n in range(61)]
    pl.DataFrame(labels, ["subject_id", "prediction_time", "boolean_value"], orient="row").write_csv(folder / "own.csv")


@pytest.mark.workflow
@pytest.mark.parametrize("is_one", [True, False], ids=["one patient", "many patients"])
def test_one_patients_rows_are_masked_at_every_stage(tmp_path, is_one):
    write_ward(tmp_path / "ward", lambda n: 1 if is_one else n + 1)
    config = {"data": tmp_path / "ward", "outcomes": f"{{own: {{kind: labels, file: {tmp_path}/ward/own.csv}}}}"}
    succeeded(snakemake(tmp_path / "run", "results/preflight.html", **SMALL, **config, site="mimic_iv"))
    page = (tmp_path / "run/results/preflight.html").read_text()
    text, tables = " ".join(text_of(page).split()), tmp_path / "run/results/tables"
    for printed in (
        r"left out: no code\W+37\b",
        r"in no admission\W+41\b",
        r"onset_time\W+43\b",
        r"end of that day\W+59\b",
        r"53 left out of the admissions",
        r"before the cut: 61 left out",
    ):
        assert bool(re.search(printed, text)) != is_one, printed
    (row,) = pl.read_csv(tables / "tokenizations.csv").to_dicts()
    # The one patient alone has the last three oddities' codes, and is not in the train split.
    name, events, patients = ("unseen_codes", 47 + 59 + 53, 1) if is_one else ("rare_codes", 47, 47)
    assert (row[name], row[f"{name}_patients"], row["admissions_patients"]) == (events, patients, 300)
    assert (f"<td>{events}</td>" in page) != is_one


@pytest.mark.workflow
def test_a_rerun_on_changed_data_logs_no_file_name(tmp_path):
    (data := tmp_path / "ward").mkdir()
    for patients in (20, 21):
        rows_of(*map(stay, range(1, patients))).write_parquet(data / "Jones.parquet")
        output = succeeded(snakemake(tmp_path / "run", "results/meds", data=data, site="mimic_iv"))
        assert "Jones" not in output
    assert "Params have changed" in output
