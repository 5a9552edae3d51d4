"""A CSV is checked alike wherever its chunks end."""

import pytest

from repbench.errors import RepbenchError
from repbench.io import csv_checks


@pytest.mark.parametrize("chunk_bytes", range(6, 12))
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a,b\n1,2\n \t\n3,4\n", b"a,b\n1,2\n\n3,4\n"),
        ("a,b\n1,µ\n2,µ\n".encode(), "a,b\n1,µ\n2,µ\n".encode()),
        (b"a,b\r\n1,2\r\n3,4\n", b"a,b\n1,2\n3,4\n"),
    ],
)
def test_a_csv_is_checked_alike_wherever_its_chunks_end(tmp_path, monkeypatch, chunk_bytes, content, expected):
    monkeypatch.setattr(csv_checks, "CHUNK_BYTES", chunk_bytes)
    (tmp_path / "given.csv").write_bytes(content)
    assert csv_checks.checked_csv(tmp_path / "given.csv", tmp_path / "spare.csv").path.read_bytes() == expected


@pytest.mark.parametrize("chunk_bytes", range(6, 12))
@pytest.mark.parametrize("text", ["a,b\n1,Â\n2,x\n", "a,b\n1,x\n2,Â"])
def test_half_a_character_is_found_wherever_the_chunks_end(tmp_path, monkeypatch, chunk_bytes, text):
    monkeypatch.setattr(csv_checks, "CHUNK_BYTES", chunk_bytes)
    (path := tmp_path / "given.csv").write_text(text, "latin-1")
    with pytest.raises(RepbenchError, match="is not text in the encoding utf-8"):
        csv_checks.checked_csv(path, tmp_path / "spare.csv")
    assert csv_checks.checked_csv(path, tmp_path / "spare.csv", encoding="latin-1").path.read_bytes() == text.encode()


@pytest.mark.parametrize("chunk_bytes", range(9, 14))
@pytest.mark.parametrize(("field", "expected"), [(b'"a""b"', True), (b'"a\n\n\n\n\n\n\n\n\n\n\n\n\nb"', False)])
def test_only_a_file_with_a_row_per_line_is_shared_among_threads(tmp_path, monkeypatch, chunk_bytes, field, expected):
    monkeypatch.setattr(csv_checks, "CHUNK_BYTES", chunk_bytes)
    (tmp_path / "given.csv").write_bytes(b"a,b\n1," + field + b"\n2,c\n")
    assert csv_checks.checked_csv(tmp_path / "given.csv", tmp_path / "spare.csv").has_multiline_fields != expected
