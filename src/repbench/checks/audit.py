"""The leakage audit of one tokenization. Each check raises on a leak, and no arm trains until all have passed."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from repbench.checks.audit_sample import AuditSample, a_moment_later
from repbench.cohort.sample_events import SampleEvents
from repbench.config.patterns import billing_prefix, fits, looks_like_billing
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.timelines import Timeline, Timelines
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.fit import is_tokenized
from repbench.tokens.tokenizer import Tokenizer


def audit(
    tokenizer: Tokenizer,
    early: Timelines,
    whole: Sequence[Timelines],
    samples: pl.DataFrame,
    codes: pl.DataFrame,
    rewritten: AuditSample,
    coding: Coding,
    window: Window,
    renamed: pl.DataFrame | None = None,
) -> dict[str, int]:
    """Check the samples' stored `early` timelines and any `whole` ones, and return how much was checked.

    `renamed` is as in `tokenize_samples`, for the rewritten samples of another site.
    """
    events = rewritten.read_by(tokenizer.spec)
    checked = {
        "patients_checked": _check_splits(tokenizer.spec.name, [early, *whole], samples),
        "codes_checked": _check_billing(tokenizer, codes, coding),
        "samples_rewritten": len(events.samples),
    }

    def changed(samples: SampleEvents) -> int:
        found = Timelines(list(tokenize_samples(tokenizer, samples, window, renamed)), early.layout)
        return sum(_differ(found[new], early[old]) for new, old in enumerate(np.searchsorted(early.ids, found.ids)))

    if leaks := changed(events):
        raise RepbenchError(
            f"Leakage audit of {tokenizer.spec.name}: {leaks} of {len(events.samples)} early timelines changed when "
            "the events after the prediction time, and the billing codes not yet assigned, were rewritten. Delete "
            "results/samples and run again; if the audit still fails, report it as a fault in repbench."
        )
    return checked | {"changed_a_moment_later": changed(a_moment_later(events))}


def _check_splits(name: str, stored: Sequence[Timelines], samples: pl.DataFrame) -> int:
    """No patient is in two splits. Training reads them from the timelines and the probes from the samples."""
    frames = [samples, *(pl.DataFrame(timelines.keys) for timelines in stored)]
    pairs = pl.concat(frame.select("subject_id", "split") for frame in frames).unique()
    if shared := pairs.filter(pl.col("subject_id").is_duplicated())["subject_id"].n_unique():
        raise RepbenchError(
            f"Leakage audit of {name}: {shared} patients are in more than one split. If results/cohort or "
            "results/tokens was edited, delete it and run again."
        )
    return len(pairs)


def _check_billing(tokenizer: Tokenizer, code_table: pl.DataFrame, coding: Coding) -> int:
    """No billing code reaches a timeline, unless it is a whole history that has delayed it.

    The usual names count too, in case the site file omits them.
    """
    # A rare code is in no vocabulary, and still reaches a timeline as its family's token.
    read = code_table.filter(is_tokenized(tokenizer.spec), role="event")["code"]
    codes = {*tokenizer.codes, *tokenizer.code_map, *read}
    billing = sorted(
        code
        for code in codes
        if fits(code, coding.billing) or (looks_like_billing(code) and not fits(code, coding.not_billing))
        if not (tokenizer.spec.history == "patient" and fits(code, coding.billing))
    )
    if billing:
        kinds = sorted({billing_prefix(code) for code in billing})[:5]
        raise RepbenchError(
            f"Leakage audit of {tokenizer.spec.name}: the timelines would hold {len(billing)} billing codes "
            f"({', '.join(kinds)}), which are assigned after discharge. Add them to coding.billing in the site file, "
            "or to coding.not_billing if they are recorded as care happens."
        )
    return len(codes)


def _differ(one: Timeline, other: Timeline) -> bool:
    return not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True))
