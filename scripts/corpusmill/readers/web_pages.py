"""From an HTTP response to the main text of its page, by Resiliparse.

Only a page's size and depth limit the work on it, and never a clock, so every machine gives the
same rows. The libraries are imported late, as a WET file needs none of them.
"""

import codecs
import io
import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

from corpusmill.readers.faults import Cause, RowError

HTML_TYPES = (b"text/html", b"application/xhtml+xml")
MAX_BYTES = 20_000_000
_MAX_DEPTH = 512  # as in browsers. The extractor's time grows with the square of the depth
_TOO_DEEP = " > ".join("*" * (_MAX_DEPTH + 1))  # a CSS selector
_RESPONSE_HEAD = re.compile(rb"HTTP/[\d.]+ +200\b(.*?)\r?\n\r?\n", re.DOTALL)
_CONTENT_TYPE = re.compile(rb"(?im)^content-type:[ \t]*(.*)")
_CODING = re.compile(rb"(?im)^(?:content|transfer)-encoding:.*\w")
_CHARSET = rb"""charset\s*=\s*["']?\s*([\w.:-]+)"""
_DECLARATION = re.compile(
    rb"(?i)<meta[^<>]*" + _CHARSET + rb"""|<\?xml[^<>]*encoding=["']([\w-]+)"""
)
_DECLARED_WITHIN = 16_384  # bytes
_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# On the web these names stand for the wider character sets.
_WIDER = {
    "big5": "big5hkscs",
    "euc_kr": "cp949",
    "gbk": "gb18030",
    "iso8859-11": "cp874",
    "shift_jis": "cp932",
}


@dataclass(frozen=True)
class WebPage:
    body: bytes
    content_type: bytes
    codings: tuple[bytes, ...] = ()  # the HTTP headers that say how the body was packed


def media_type(content_type: bytes) -> bytes:
    return content_type.partition(b";")[0].strip().lower()


def page_of_response(response: bytes, identified_type: bytes | None) -> WebPage | None:
    """Return None unless this is HTML with the status 200. A crawler's own finding goes first."""
    if not (head := _RESPONSE_HEAD.match(response)):
        return None
    stated = b"".join(_CONTENT_TYPE.findall(head[1])[-1:])
    if media_type(identified_type or stated) not in HTML_TYPES:
        return None
    return WebPage(response[head.end() :], stated, tuple(_CODING.findall(head[1])))


@cache
def has_extractor() -> bool:
    return find_spec("resiliparse") is not None


def main_text(page: WebPage, encoding: str, is_truncated: bool) -> str:
    """Return the page without its menus and markup. `encoding` is for one that declares none."""
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    body = _unpacked(page, is_truncated) if page.codings else page.body
    if len(body) > MAX_BYTES:
        raise RowError(f"the page is over the limit of {MAX_BYTES // 10**6} MB.", Cause.PAGE)
    charset = _declared_encoding(body, page.content_type) or encoding
    tree = HTMLTree.parse(decoded(body, charset, is_truncated))
    if tree.document and tree.document.query_selector(_TOO_DEEP):
        del tree  # or the traceback would keep it, and it cannot be freed in another thread
        raise RowError(f"the page is nested deeper than the limit of {_MAX_DEPTH}.", Cause.PAGE)
    return extract_plain_text(tree, main_content=True, alt_texts=False)


def decoded(content: bytes, encoding: str, is_truncated: bool) -> str:
    """Decode a record. One that its crawler cut off may end within a character."""
    try:
        return codecs.getincrementaldecoder(encoding)().decode(content, final=not is_truncated)
    except UnicodeError as error:
        raise RowError(
            f"this is not {encoding} text ({getattr(error, 'reason', error)}). The corpus's "
            "`encoding` is that of the records that declare none.",
            Cause.ENCODING,
        ) from None


def _unpacked(page: WebPage, is_truncated: bool) -> bytes:
    """Undo chunks and compression. Some crawlers have done so, and have left the headers."""
    from fastwarc.warc import ArchiveIterator

    response = b"\r\n".join([b"HTTP/1.1 200 OK", *page.codings, b"", page.body])
    head = b"WARC/1.0\r\nContent-Type: application/http\r\nContent-Length: %d\r\n\r\n"
    stream: Any = io.BytesIO(head % len(response) + response)
    body = bytearray()
    try:
        reader = next(ArchiveIterator(stream, auto_decode="all")).reader
        while len(body) <= MAX_BYTES and (piece := reader.read(4096)):
            body += piece
    except OSError as error:
        if not body and page.body.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
            return page.body
        if not is_truncated:
            raise RowError(f"the page cannot be unpacked ({error}).", Cause.PAGE) from None
    return bytes(body)


def _declared_encoding(body: bytes, content_type: bytes) -> str | None:
    """Return what a BOM says, or else the HTTP header, or else the page's start."""
    from resiliparse.parse.encoding import map_encoding_to_html5

    for bom, name in _BOMS.items():
        if body.startswith(bom):
            return name
    in_page = [b"".join(found) for found in _DECLARATION.findall(body, 0, _DECLARED_WITHIN)]
    for label in (*re.findall(_CHARSET, content_type.lower()), *in_page):
        if known := map_encoding_to_html5(label.decode(), fallback_utf8=False):
            # A page in which its own label can be read as ASCII is not UTF-16, whatever that says.
            is_mistaken = label in in_page and known.startswith("utf-16")
            return "utf-8" if is_mistaken else _WIDER.get(known, known)
    return None
