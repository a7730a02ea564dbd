"""Telling from its first bytes that a file is not of the corpus's format."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from loaders.errors import InputError

HEAD_BYTES = 4096

# Of XML: the declaration, comments and a document type, which may stand before the first element.
_PROLOG = rb"(?is)\s*+(?:(?:<\?.*?\?>|<!--.*?-->|<!doctype[^>]*>)\s*+)*+"
_SAVE_AS_CSV = "Save each sheet as CSV in UTF-8, and read those with `format: csv`."


class OtherFormatError(InputError):
    """A file is of another format than its corpus says."""


@dataclass(frozen=True)
class _Signature:
    start: bytes  # a regular expression
    what: str
    cure: str
    format: str | None = None  # the one that reads it


_SIGNATURES = (
    _Signature(rb"WARC/\d\.\d+\r?\n", "a WARC or WET file", "Read it with `format: warc`.", "warc"),
    _Signature(_PROLOG + rb"<(?:\w+:)?tmx[\s>]", "TMX", "Read it with `format: tmx`.", "tmx"),
    _Signature(
        _PROLOG + rb"(?:<(?:mteval|srcset|refset|tstset)[\s>]|<seg id=|<doc\s[^>]*docid="
        rb"|<dataset[^>]*>\s*<(?:doc|collection)[\s>]|<url>https?://[^<]*</url>\s*\n)",
        "in the markup of WMT or IWSLT",
        "Read it with `format: wmt`.",
        "wmt",
    ),
    _Signature(rb"PAR1\x15", "Parquet", "Read it with `format: parquet`.", "parquet"),
    _Signature(
        rb"(?s)PK\x03\x04.*?(?:xl/(?:work|theme|_rels|styles|shared)|opendocument\.spreadsheet)",
        "a workbook",
        _SAVE_AS_CSV,
    ),
    _Signature(rb"\xd0\xcf\x11\xe0", "a workbook or another Office file", _SAVE_AS_CSV),
    _Signature(
        rb"PK\x03\x04",
        "a zip file, as a workbook or a Word document is",
        "Save a workbook as CSV and a document as text. An archive needs the suffix .zip.",
    ),
    _Signature(rb"%PDF-\d\.\d[\r\n]", "a PDF", "Save its text as a file of its own."),
    *(
        _Signature(start, "compressed", f"A compressed file needs its suffix, here {suffix}.")
        for start, suffix in (
            (rb"\x1f\x8b\x08", ".gz"),
            (rb"BZh[1-9]1AY&SY", ".bz2"),
            (rb"\xfd7zXZ\x00", ".xz"),
            (rb"\x28\xb5\x2f\xfd", ".zst"),
        )
    ),
)


def refuse_other_format(head: bytes, path: Path, format: str | None) -> None:
    """`head` is the start of a file's content, and `format` is that of the reader."""
    head = head[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as TMX often is
        head = head.decode("utf-16", "replace").encode()
    found = next((x for x in _SIGNATURES if re.match(x.start, head)), None)
    if found and (found.format is None or found.format != format):
        raise OtherFormatError(f"{path} is {found.what}. {found.cure}")
