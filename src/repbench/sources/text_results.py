"""Make a text result, such as POSITIVE, part of its event's code if enough training patients share it.

Any other text may be about one patient, and is never written to the dataset.
"""

from collections.abc import Callable, Iterable

import duckdb
import polars as pl

from repbench.config import limits
from repbench.sources.event_rules import SourceReason
from repbench.sources.exclusions import RowCounts
from repbench.sources.retiming import ALL_TABLES

TEXT = "text"
# Stands for any text that is too long to be a result, so that it is counted and not stored.
FREE_TEXT = ""


def result_texts(texts: pl.Series) -> pl.Series:
    """The texts in one spelling. Those that say nothing, like MIMIC's ___, become null.

    >>> result_texts(pl.Series(["Not  detected", "___", "2+", "A long note. " * 5])).to_list()
    ['NOT DETECTED', None, '2+', '']
    """
    distinct, text = texts.drop_nulls().unique(), pl.first().str.replace_all(r"\s+", " ").str.to_uppercase()
    result = pl.when(text.str.len_chars() <= limits.RESULT_CHARACTERS).then(text).otherwise(pl.lit(FREE_TEXT))
    results = distinct.to_frame().select(pl.when(text.str.contains(r"[^\s_.]")).then(result)).to_series()
    return texts.replace_strict(distinct, results, default=None, return_dtype=pl.String)


def shared_results(
    db: duckdb.DuckDBPyConnection,
    shards: Iterable[pl.DataFrame],
    in_training: Callable[[list[int]], list[int]],
    min_patients: int,
) -> list[tuple[int, str]]:
    """The codes and texts that enough training patients share. DuckDB sums them, as free text may outgrow memory."""
    db.execute("CREATE TABLE results (code UINTEGER, text VARCHAR, patients BIGINT)")
    for rows in shards:
        training = rows.filter(pl.col("subject_id").is_in(in_training(rows["subject_id"].unique().to_list())))
        counts = training.group_by("code", TEXT).agg(pl.n_unique("subject_id"))
        db.from_arrow(counts.to_arrow()).insert_into("results")
    shared = "SELECT code, text FROM results WHERE text != ? GROUP BY ALL HAVING sum(patients) >= ? ORDER BY ALL"
    return db.execute(shared, [FREE_TEXT, min_patients]).fetchall()


def with_result_codes(events: pl.DataFrame, results: pl.DataFrame, counts: RowCounts) -> pl.DataFrame:
    """Give each event the `result_code` that `results` has for its code and text, if any, and drop the texts."""
    if TEXT not in events.columns:
        return events
    rows = events[TEXT].is_not_null().arg_true()
    found = events.select("subject_id", "code", TEXT)[rows].join(results, ["code", TEXT], "left", maintain_order="left")
    is_shared = pl.col("result_code").is_not_null()
    counts.add_rows(ALL_TABLES, SourceReason.WITH_RESULT, found.filter(is_shared))
    counts.add_rows(ALL_TABLES, SourceReason.WITHOUT_RESULT, found.remove(is_shared))
    codes = events["code"].clone().scatter(rows, found["result_code"].fill_null(found["code"]))
    return events.drop(TEXT).with_columns(codes)
