"""Sentences, tokens, segments, cropping and word vectors."""

import math
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from helpers.notes import prepare, small_bert, table_of
from repbench.errors import RepbenchError
from repbench.notes import tokenizing
from repbench.notes.examples import segments
from repbench.notes.pretrained import fetch_bert, fetch_tokenizer
from repbench.notes.text import sentence_lines
from repbench.notes.tfidf import tfidf_features
from repbench.notes.word_vectors import learn_vectors, read_vectors
from repbench.report.topics.note_cohorts import cohort_table
from repbench.sources.notes import tables


def sentences(text):
    return pl.select(sentence_lines(pl.lit(text, pl.String))).item().split("\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Well? Yes! No.\r\nEnd", ["Well", "Yes", "No", "End"]),
        ("Seen [**2150-1-1**] by ___ at 10:30, K 3.5", ["Seen by at , K"]),
        ("[**Dr. Who**] came\tin\x00 today\xa0", ["came in today"]),
        ("1.\n2. --\n\n3.", [""]),
        ("痛み。 fièvre", ["痛み。 fièvre"]),
    ],
)
def test_sentences_are_split_and_lose_their_masks_and_numbers(text, expected):
    assert sentences(text) == expected


@given(st.text(alphabet="ab 1.?\n\r\t-_[]*é\x0b\u2028", max_size=30))
def test_every_sentence_has_a_letter_and_single_spaces(text):
    found = sentences(text)
    assert found == [""] or all(any(map(str.isalpha, each)) and each == " ".join(each.split()) for each in found)
    assert "[**" in text or [c for c in "".join(found) if c.isalpha()] == [c for c in text if c.isalpha()]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=9).map(sorted), st.integers(0, 12))
def test_segmentation_gives_the_fewest_groups(times, span):
    def fits(edges):
        return all(times[end - 1] - times[start] <= span for start, end in pairwise(edges))

    cuts = (chosen for count in range(len(times)) for chosen in combinations(range(1, len(times)), count))
    fewest = next(len(chosen) + 1 for chosen in cuts if fits([0, *chosen, len(times)]))
    groups = list(segments(times, span))
    assert [index for group in groups for index in group] == list(range(len(times)))
    assert fits([0, *(group.stop for group in groups)])
    assert len(groups) == fewest


def test_notes_without_a_time_stand_alone():
    assert list(segments([0, 1, math.nan, math.nan], 5)) == [range(2), range(2, 3), range(3, 4)]


@pytest.fixture
def three_notes(tmp_path):
    rows = {"subject_id": [1] * 3, "text": ["a b c. d e", "f g h i. j. k l", "m. n o p"]}
    return prepare(table_of(tmp_path / "in", rows), tmp_path)


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        ({"documents": 2}, ["f g h i|j|k l", "m|n o p"]),
        ({"sentences": 2, "wordpieces": 2}, ["a b|d e", "f g|j", "m|n o"]),
        ({"first_tokens": 5}, ["a b c|d e"]),
        ({"first_tokens": 7}, ["a b c|d e", "f g"]),
        ({"document_tokens": 4}, ["a b c|d", "f g h i", "m|n o p"]),
    ],
)
def test_cropping_keeps_the_last_documents_and_the_first_of_everything_else(three_notes, reading, expected):
    assert three_notes.read(**reading) == {1: expected}


def test_cls_and_sep_count_among_a_sentences_wordpieces(three_notes, tmp_path):
    (patient,) = (three_notes.examples(small_bert(tmp_path / "bert"), wordpieces=5)[row] for row in [0])
    assert [len(sentence) for sentence in patient[1]] == [3, 1, 2]


def test_the_cohort_table_by_hand(three_notes):
    assert cohort_table("t", three_notes.examples()).drop("task", "within").rows() == [
        ("patients", 1, None, None, None),
        ("notes", 3, 3, 3, 3),
        ("documents", 3, 3, 3, 3),
        ("sentences", 7, 7 / 3, 2, 3),
        ("wordpieces", 16, 16 / 7, 2, 3),
    ]


def byte_pair_tokenizer(folder):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        special_tokens=["[CLS]", "[SEP]"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator(["the patient is well, and the lungs are clear"], trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, cls_token="[CLS]", sep_token="[SEP]").save_pretrained(folder)
    return folder


@pytest.mark.parametrize("make", [small_bert, byte_pair_tokenizer])
def test_the_stored_wordpieces_are_the_stock_tokenizers_across_batches(tmp_path, monkeypatch, make):
    monkeypatch.setattr(tokenizing, "MAX_CACHED", 3)
    rng, words = (
        np.random.default_rng(0),
        ["The", "patient", "lungs,", "café", "[SEP]", "x-ray", "痛み", "clear.", "is"],
    )
    texts = [" ".join(rng.choice(words, rng.integers(1, 9))) for _ in range(2 * tables.NOTES_PER_BATCH + 5)]
    folder = make(tmp_path / "bert")
    tokens = prepare(table_of(tmp_path / "in", {"subject_id": 1, "text": texts}), tmp_path).examples(folder).tokens
    stock = AutoTokenizer.from_pretrained(folder)
    assert tokens.marks == [stock.cls_token_id, stock.sep_token_id]
    for note in [*range(0, len(texts), 97), 2047, 2048, len(texts) - 1]:
        expected = stock(sentences(texts[note]), add_special_tokens=False, split_special_tokens=True)["input_ids"]
        assert [sentence.tolist() for sentence in tokens.sentences(note)] == expected
        assert stock.sep_token_id not in np.concatenate(expected)


def test_a_model_that_cannot_be_downloaded_gets_a_plain_message(tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def refuse(self):
            self.send_error(404)

        do_GET = do_HEAD = refuse

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        for name, value in {"ENDPOINT": endpoint, "HUGGINGFACE_CO_URL_TEMPLATE": template}.items():
            monkeypatch.setattr(constants, name, value)
        with pytest.raises(RepbenchError, match=r"^nobody/nothing is no folder, and can't be downloaded.*its folder"):
            fetch_bert("nobody/nothing", tmp_path / "out", "name")
        hub.shutdown()
    assert not (tmp_path / "out").exists()


def test_a_folder_without_its_vocabulary_or_weights_is_refused(tmp_path):
    folder = small_bert(tmp_path / "bert")
    for path in [*folder.glob("tok*"), *folder.glob("vocab*"), folder / "model.safetensors"]:
        path.unlink()
    for fetch in (fetch_tokenizer, fetch_bert):
        with pytest.raises(RepbenchError, match=r"can't be read|no tokenizer with a vocabulary"):
            fetch(str(folder), tmp_path / "out", "name")


def split_notes(folder, held_out_text):
    rng, topics = np.random.default_rng(0), [["cough", "wheeze", "sputum"], ["rash", "itch", "blister"]]
    texts = [" ".join(rng.choice(topics[number % 2], 6)) for number in range(40)]
    rows = {"subject_id": range(42), "split": ["test", "val"] + ["train"] * 40, "text": [held_out_text] * 2 + texts}
    return prepare(table_of(folder / "in", rows), folder).examples()


def test_vectors_and_tfidf_are_fitted_on_the_training_notes_alone(tmp_path):
    one, other = split_notes(tmp_path / "a", "itch"), split_notes(tmp_path / "b", "zebra zebra sputum rash " * 9)
    learnt = learn_vectors(one)
    assert learnt.vectors.shape == (6, 50)
    np.testing.assert_equal(vars(learn_vectors(other)), vars(learnt))
    np.testing.assert_array_equal(tfidf_features(one)[2:].toarray(), tfidf_features(other)[2:].toarray())
    cough, wheeze, rash = (learnt.vectors[learnt.words.index(word)] for word in ("cough", "wheeze", "rash"))
    assert cough @ wheeze > cough @ rash + 1
    vectors, rows = learnt.table_for(other.tokens.words())
    assert not vectors[rows[other.tokens.words().index("zebra")]].any()


def test_tfidf_features_equal_scikit_learns(tmp_path):
    from sklearn.feature_extraction.text import TfidfVectorizer

    examples = split_notes(tmp_path, "itch itch cough zebra")
    texts = pl.read_parquet(tmp_path / "in" / "notes.parquet")["text"].to_list()
    expected = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(texts[2:]).transform(texts)
    np.testing.assert_allclose(tfidf_features(examples).toarray(), expected.toarray())


@pytest.mark.parametrize("header", ["", "3 2\n", "\ufeff"])
def test_vectors_are_read_from_a_file(tmp_path, header):
    (tmp_path / "v.txt").write_text(f"{header}Cough 1 2 \r\nat home 0 0\nother 5 6\ncough 9 9\n\nrash -1e-1 4\n")
    found = read_vectors(tmp_path / "v.txt", {"cough", "rash", "at", "itch"})
    assert found.words == ["cough", "rash"]
    np.testing.assert_allclose(found.vectors, [[1, 2], [-0.1, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [("cough 1 2\nrash 1", "line 2"), ("cough 1 nan", "line 1"), ("cough,1,2", "line 1"), ("tos 1 2", "no word")],
)
def test_a_bad_file_of_vectors_is_refused(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(RepbenchError, match=message):
        read_vectors(tmp_path / "v.txt", {"cough"})
