"""The shortcut for values in their standard form changes no value."""

from itertools import product

import pytest

from repbench.io import conversions
from repbench.io.tables import connect

USUAL = {"id": "-120", "key": "77", "number": "-1.25e3", "precise_number": "5.1", "time": "2180-07-23 14:30:00"}
TRAPS = ["1.5", "0x10", "1e3", "1_000", "nan", "NA", "1,5", "1e99", "  21-07-23 14:30:00", "21-07-23 14:30:00  "]
TRAPS += ["2180-07-23 14:30+01", "2180-07-23 24:00:00", "2180-02-30 14:30:00", "2180-7-3   14:30:00", "infinity"]


@pytest.fixture(scope="module")
def db():
    with connect() as connection:
        yield connection


@pytest.mark.parametrize("kind", USUAL)
def test_a_value_converts_alike_with_and_without_the_shortcut(db, kind):
    def convert():
        value = conversions.conversion_sql("c", "VARCHAR", kind, fail="NULL", decimal_comma=False)
        form = conversions.time_form_sql("c", "VARCHAR")
        return db.execute(f"SELECT ({value})::VARCHAR, {form} FROM (SELECT unnest(?) AS c)", [texts]).fetchall()

    usual, marks = USUAL[kind], ["", *"0129 -+.,:eTZ_x"]
    # Every way to put up to two of these marks in the place of one character.
    edits = [usual[:at] + a + b + usual[at + 1 :] for at in range(len(usual) + 1) for a, b in product(marks, repeat=2)]
    texts = [usual, *TRAPS, *edits]
    is_standard = conversions._is_standard("$text", "VARCHAR", kind)
    assert db.execute(f"SELECT {is_standard}", {"text": usual}).fetchall() == [(True,)]
    with_shortcut = convert()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversions, "_is_standard", lambda *_: "false")
        patch.setattr(conversions, "USUAL_TIME", "no time")
        assert with_shortcut == convert()


@pytest.mark.parametrize("space", [" ", "\t", "\xa0", "\u202f", "\u3000", " \t\u2003\t"])
@pytest.mark.parametrize(("kind", "text"), [("text", "a\tb"), ("text", "a b"), ("key", "A1"), ("id", "12")])
def test_spaces_of_any_kind_around_a_value_change_nothing(db, space, kind, text):
    value = conversions.conversion_sql("c", "VARCHAR", kind, fail="NULL", decimal_comma=False)
    padded, plain = db.execute(
        f"SELECT {value} FROM (SELECT unnest(?) AS c)", [[space + text + space, text]]
    ).fetchall()
    assert padded == plain != (None,)
