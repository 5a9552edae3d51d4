"""A code of too few training patients shares its family's token, and the tokenizer keeps nothing of it."""

import numpy as np
import pytest

from helpers.hospitals import event, hospital, spelled, stay
from repbench.config import limits
from repbench.errors import RepbenchError
from repbench.tokens.reconcile import CodeMatcher
from repbench.tokens.tokenizer import Tokenizer

COMMON, SECRET = "LAB//1//mg", "LAB//secret//mg"


@pytest.fixture
def data(tmp_path):
    """Patient 1 has 30 admissions with a code of their own. Ten patients have the code `ten`."""
    everyone = [
        stay(
            n,
            event(1, COMMON, n),
            *([event(2, "VITAL//ten")] if n <= 10 else []),
            event(3, "LAB//2", 77.25 if n == 1 else None),
        )
        for n in range(1, 12)
    ]
    own = [stay(n, event(0, "RACE//secret"), event(1, SECRET, 1000), patient=1) for n in range(101, 131)]
    held_out = stay(50, event(1, "VITAL//ten"), event(1, "LAB//new", 0), event(1, "MEDICATION//new"))
    return hospital(tmp_path, *everyone, *own, held_out, splits={50: "held_out"})


def tokens_of(data, tokenizer, admission):
    timelines = data.early(tokenizer)
    return spelled(tokenizer, timelines[timelines.keys["admission_id"].to_pylist().index(admission)])


@pytest.mark.parametrize(
    "axes", [{}, {"fused": True}, {"values": "xval"}, {"code_map": "mapped"}, {"code_map": "randomized"}]
)
def test_the_stored_tokenizer_holds_no_rare_code_and_no_lone_value(data, tmp_path, axes):
    items = {"lab": {"1": "one"}} if "code_map" in axes else None
    for patients, is_stored in ((11, False), (1, True)):
        data.fit(items=items, min_patients=patients, **axes).save(path := tmp_path / "tokenizer.json", "handmade")
        assert [word in path.read_text() for word in ("secret", "VITAL//ten", "77.25")] == [is_stored] * 3
        assert tokens_of(data, Tokenizer.load(path), 101) == tokens_of(
            data, data.fit(items=items, min_patients=patients, **axes), 101
        )


def test_rare_codes_take_the_token_and_the_statistics_of_their_family(data):
    tokenizer = data.fit(min_patients=11, bins=4, time_tokens=False)
    family = [*range(1, 12), 77.25, *[1000] * 30]
    assert tokenizer.breakpoints == {COMMON: [3.5, 6, 8.5], "[RARE lab]": list(np.percentile(family, [25, 50, 75]))}
    own = tokens_of(data, tokenizer, 101)
    assert (own[1], own[-2:]) == ("[RARE race]", ["[RARE lab]", "[Q3]"])
    assert tokens_of(data, tokenizer, 50)[-4:] == ["[RARE lab]", "[Q0]", "[UNK]", "[RARE vital]"]


@pytest.mark.parametrize("fused", [False, True])
def test_events_of_rare_codes_are_counted(data, fused):
    [(_, counts)] = data.tokenized(data.fit(min_patients=11, fused=fused))
    assert (counts["rare_codes"], counts["unseen_codes"]) == (10 + 2 * 30 + 2, 1)


@pytest.mark.parametrize(("second_begins", "name"), [(6, "LAB//both//mg"), (5, "[RARE lab]")])
def test_a_category_counts_the_distinct_patients_of_its_items(tmp_path, second_begins, name):
    first = [stay(n, event(1, "LAB//a//mg", 1)) for n in range(1, 7)]
    second = [stay(100 + n, event(1, "LAB//b//mg", 1), patient=n) for n in range(second_begins, second_begins + 6)]
    data = hospital(tmp_path, *first, *second)
    tokenizer = data.fit(items={"lab": {"a": "both", "b": "both"}}, min_patients=11, code_map="mapped")
    assert (tokenizer.name_of("LAB//a//mg", "lab"), tokenizer.code_map) == (name, {})


def test_a_transfer_to_the_same_codes_gives_the_same_tokens(data):
    tokenizer = data.fit(min_patients=11)
    [(expected, _)] = data.tokenized(tokenizer)
    reconciler = CodeMatcher(tokenizer, {}, {}, {})
    data.codes = reconciler.matches(data.codes).codes
    assert data.tokenized(reconciler.tokenizer)[0][0]["tokens"].equals(expected["tokens"])


def test_a_vocabulary_past_the_limit_is_refused(data, monkeypatch):
    size = data.fit(fused=True).vocabulary.layout.vocab_size
    monkeypatch.setattr(limits, "VOCABULARY", size)
    data.fit(fused=True)
    monkeypatch.setattr(limits, "VOCABULARY", size - 1)
    with pytest.raises(RepbenchError, match=f"at least {size} tokens, over the limit of {size - 1}"):
        data.fit(fused=True)
