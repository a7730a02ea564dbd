import random
import sys

import pytest

from corpusmill.readers import limits
from loaders.errors import InputError

SPACES = "".join(c for c in map(chr, range(sys.maxunicode + 1)) if c.isspace() and c != "\n")


@pytest.mark.parametrize(
    "inside", ["\r", "\0", "\v", "\f", "\x1a", "\x1c", "\x85", "\u2028", "\u2029"]
)
def test_only_lf_ends_a_row(read, inside):
    assert read("lines", f"a{inside}b\nc\n") == [(1, f"a{inside}b"), (2, "c")]


@pytest.mark.parametrize(
    "content",
    ["ä\n\nb\n", "ä\n\nb", "ä\r\n\r\nb\r\n", "\ufeffä\n\nb\n", " ä\t\n \nb\n\n \r\n\n  "],
    ids=["clean", "no-last-lf", "crlf", "bom", "padded"],
)
def test_a_file_reads_alike_however_it_was_saved(read, any_block_size, content):
    assert read("lines", content) == [(1, "ä"), (2, ""), (3, "b")]


@pytest.mark.parametrize("content", ["", "\n\n", "\ufeff", " "])
def test_a_blank_file_has_no_rows(read, content):
    assert read("lines", content) == []


def test_rows_equal_plain_pythons_at_any_block_size(read, monkeypatch):
    rng = random.Random(1)
    for _ in range(150):
        monkeypatch.setattr(limits, "BLOCK_BYTES", rng.choice([1, 2, 5, 17, 200]))
        letters = "aß字😀\0\u200b" * 3 + "\n" * 12 + SPACES
        text = "".join(rng.choices(letters, k=rng.randrange(60))) + "\n"
        plain = [line.strip() for line in text.rstrip().split("\n")] if text.strip() else []
        encoding = rng.choice(["utf-8", "utf-16", "utf-32", "gb18030"])
        assert read("lines", text.encode(encoding), encoding=encoding) == list(enumerate(plain, 1))


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_stated_encoding_is_used(read, encoding):
    assert read("lines", "Grüße\nà\n".encode(encoding), encoding=encoding) == [
        (1, "Grüße"),
        (2, "à"),
    ]


@pytest.mark.parametrize(
    ("content", "encoding", "line"),
    [
        ("ä\nb\n".encode() + "Grüße\nc\n".encode("latin-1"), "utf-8", 3),
        ("a\nä".encode()[:-1], "utf-8", 2),
        (b"a\n\xed\xa0\x80\n", "utf-8", 2),
        ("a\nb\n".encode("utf-16"), "utf-8", 1),
        ("a\nb\n".encode("utf-16") + b"\x00\xdcx\x00", "utf-16", 3),
        (b"a\n\x81\n", "cp1252", 2),
        ("\ufeffä\n".encode(), "latin-1", 1),
    ],
)
def test_wrong_bytes_are_refused_by_file_line_and_key(
    read, any_block_size, content, encoding, line
):
    with pytest.raises(InputError, match=rf"news.txt, line {line}: .*`encoding`"):
        read("lines", content, "news.txt", encoding=encoding)


def test_a_file_with_only_carriage_returns_is_not_taken_for_one_row(read):
    with pytest.raises(InputError, match="only LF ends a line"):
        read("lines", "a\rb\rc\r")
