"""The leakage audit of one tokenization. Each check raises on a leak, and no arm trains until all have passed."""

import numpy as np
import polars as pl

from repbench.checks.audit_sample import AuditSample
from repbench.config.patterns import billing_prefix, fits, looks_like_billing
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.timelines import Timeline, Timelines
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.fit import is_tokenized
from repbench.tokens.tokenizer import Tokenizer


def audit(
    tokenizer: Tokenizer,
    stored: Timelines,
    admissions: pl.DataFrame,
    codes: pl.DataFrame,
    sample: AuditSample,
    coding: Coding,
    window: Window,
) -> dict[str, int]:
    """Check the `stored` timelines, and return how much was checked."""
    return {
        "patients_checked": _check_splits(tokenizer.spec.name, stored, admissions),
        "codes_checked": _check_billing(tokenizer, codes, coding),
        **_check_future(tokenizer, stored, sample, window),
    }


def _check_splits(name: str, stored: Timelines, admissions: pl.DataFrame) -> int:
    """No patient is in two splits. Training reads them from the timelines and the probes from the cohort."""
    trained = pl.DataFrame({"admission_id": stored.admission_ids, "split": stored.splits.tolist()})
    trained = trained.join(admissions.select("admission_id", "subject_id"), on="admission_id")
    pairs = pl.concat(frame.select("subject_id", "split") for frame in (trained, admissions)).unique()
    if shared := pairs.filter(pl.col("subject_id").is_duplicated())["subject_id"].n_unique():
        raise RepbenchError(
            f"Leakage audit of {name}: {shared} patients are in more than one split. If results/cohort or "
            "results/tokens was edited, delete it and run again."
        )
    return len(pairs)


def _check_billing(tokenizer: Tokenizer, code_table: pl.DataFrame, coding: Coding) -> int:
    """No billing code reaches a timeline. The usual names count too, in case the site file omits them."""
    # A rare code is in no vocabulary, and still reaches a timeline as its family's token.
    read = code_table.filter(is_tokenized(tokenizer.spec), role="event")["code"]
    codes = {*tokenizer.codes, *tokenizer.code_map, *read}
    billing = sorted(
        code
        for code in codes
        if fits(code, coding.billing) or (looks_like_billing(code) and not fits(code, coding.not_billing))
    )
    if billing:
        kinds = sorted({billing_prefix(code) for code in billing})[:5]
        raise RepbenchError(
            f"Leakage audit of {tokenizer.spec.name}: the timelines would hold {len(billing)} billing codes "
            f"({', '.join(kinds)}), which are assigned after discharge. Add them to coding.billing in the site file, "
            "or to coding.not_billing if they are recorded as care happens."
        )
    return len(codes)


def _check_future(tokenizer: Tokenizer, stored: Timelines, sample: AuditSample, window: Window) -> dict[str, int]:
    """Rewriting the future changes no early timeline."""
    table, _ = tokenize(tokenizer, sample.events, sample.admissions, sample.codes, window)
    retokenized = Timelines([table], stored.layout)
    rows = list(enumerate(np.searchsorted(stored.admission_ids, retokenized.admission_ids)))
    if leaks := sum(_differ(retokenized.early(new), stored.early(old)) for new, old in rows):
        raise RepbenchError(
            f"Leakage audit of {tokenizer.spec.name}: {leaks} of {len(rows)} sampled early timelines changed when the "
            "events after the prediction time were rewritten. Delete results/tokens and run again; if the audit still "
            "fails, report it as a fault in repbench."
        )
    changed = sum(_differ(retokenized.full(new), stored.full(old)) for new, old in rows)
    return {"admissions_rewritten": len(rows), "full_timelines_changed": changed}


def _differ(one: Timeline, other: Timeline) -> bool:
    return not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True))
