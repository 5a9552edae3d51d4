"""Every kind of printed table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl

from repbench.report import data_sheets, result_sheets, study_sheets, verdict_sheets
from repbench.report.schemas import kind_of
from repbench.report.sheet import Sheet
from repbench.report.table_files import Tables
from repbench.report.view import View

FROM_ONE_TABLE: dict[str, Callable[[pl.DataFrame, View], Sheet]] = {
    "best_binary": partial(result_sheets.best_sheet, metric="auroc"),
    "best_regression": partial(result_sheets.best_sheet, metric="spearman"),
    "differences": result_sheets.differences_sheet,
    "axes": result_sheets.axes_sheet,
    "controls": verdict_sheets.controls_sheet,
    "recommended": verdict_sheets.recommended_sheet,
    "verdicts": partial(verdict_sheets.verdicts_sheet, subject="verdicts"),
    "baselines": partial(verdict_sheets.verdicts_sheet, subject="against the baselines"),
    "pairs": partial(verdict_sheets.verdicts_sheet, subject="further pairs"),
    "compute": study_sheets.compute_sheet,
    "probing": study_sheets.probing_sheet,
    "transfer": study_sheets.transfer_sheet,
    "transfer_coverage": study_sheets.transfer_coverage_sheet,
    "notes_with_events": result_sheets.differences_sheet,
    "notes_with_events_counts": study_sheets.early_notes_sheet,
    "models": result_sheets.models_sheet,
    "training": result_sheets.training_sheet,
    "boundary_probe": result_sheets.boundary_sheet,
    "replication_scores": result_sheets.replicated_scores_sheet,
    "replication_models": result_sheets.replicated_models_sheet,
    "outcome_definitions": data_sheets.definitions_sheet,
    "cohort_events": data_sheets.events_sheet,
    "code_maps": data_sheets.code_maps_sheet,
    "code_map_coverage": data_sheets.coverage_sheet,
    "lengths_fusion_summary": data_sheets.lengths_sheet,
    "lengths_time_summary": data_sheets.lengths_sheet,
}
MASKED_TOGETHER: dict[str, Callable[[Tables, View], Sheet]] = {
    "cohort_splits": data_sheets.splits_sheet,
    "outcome_counts": data_sheets.outcome_counts_sheet,
    "outcome_summaries": data_sheets.outcome_summaries_sheet,
    "replication_prevalence": data_sheets.prevalence_sheet,
}


def sheet_of(name: str, tables: Tables, view: View) -> Sheet:
    """A column that is blank in every row is left out."""
    if name in MASKED_TOGETHER:
        sheet = MASKED_TOGETHER[name](tables, view)
    else:
        sheet = FROM_ONE_TABLE[kind_of(name)](tables[name], view)
    kept = [n for n in range(len(sheet.columns)) if not sheet.rows or any(row[n] for row in sheet.rows)]
    return replace(sheet, columns=[sheet.columns[n] for n in kept], rows=[[row[n] for n in kept] for row in sheet.rows])
