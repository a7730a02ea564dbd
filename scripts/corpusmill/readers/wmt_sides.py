"""A file of one language: WMT's SGML, IWSLT's XML, or IWSLT's `train.tags`.

SGML has bare `&` and `<` in its text, so no XML parser reads it.
"""

import html
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from corpusmill.readers import limits
from corpusmill.readers.text import file_lines
from loaders.errors import InputError

_SETS = "srcset|refset|tstset"
_START = re.compile(rf"<!--|<(\?xml|!doctype|mteval|{_SETS}|dataset)\b", re.IGNORECASE)
_TAG = re.compile(rf"<(/?(?:seg|doc|dataset|{_SETS}))(\s[^<>]*?)?(/?)>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_TAG_OR_COMMENT = re.compile(rf"{_TAG.pattern}|<!--.*?(?:-->|\Z)", re.IGNORECASE | re.DOTALL)
_ESCAPED = re.compile(
    r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});|<!\[CDATA\[(.*?)\]\]>", re.DOTALL
)
_ABOUT_A_TALK = re.compile(
    r"</?(url|keywords|speaker|talkid|title|description|reviewer|translator|transcript|doc)[\s>]"
)


class Segment(NamedTuple):
    line: int
    name: str  # the same on each side
    text: str


def segments(path: Path, encoding: str, reference: str | None) -> Iterator[Segment]:
    blocks = file_lines(path, encoding, format="wmt")
    lines = enumerate((line for block in blocks for line in block.texts[0].to_pylist()), 1)
    if (first := next((numbered for numbered in lines if numbered[1].strip()), None)) is None:
        return
    if not _START.match(first[1].lstrip()):
        yield from _of_talks(chain([first], lines))
        return
    held, size = ["\n" * (first[0] - 1)], 0
    for _, line in chain([first], lines):
        held.append(line)
        if (size := size + len(line)) > limits.MAX_ROW_BYTES:
            raise limits.too_large(str(path), "A test set is read whole: split it.")
    found = _by_reference("".join(held), path)
    yield from found[chosen(found, reference, path)]


def chosen(references: Collection[str], wanted: str | None, where: object) -> str:
    """A file with one text needs no choice: it may be the source."""
    if len(references) == 1:
        return next(iter(references))
    if wanted is not None and wanted in references:
        return wanted
    raise InputError(
        f"{where} has the references {', '.join(map(repr, references))}. Choose one of them with "
        "the corpus's `reference`."
    )


def _of_talks(lines: Iterable[tuple[int, str]]) -> Iterator[Segment]:
    blank: list[Segment] = []  # no rows, unless text follows
    for number, line in lines:
        if not (text := line.strip()):
            blank.append(Segment(number, "", ""))
        elif not _ABOUT_A_TALK.match(text):
            yield from (*blank, Segment(number, "", text))
            blank = []


def _unescaped(found: re.Match[str]) -> str:
    return html.unescape(found[0]) if found[1] is None else found[1]


def _by_reference(content: str, path: Path) -> dict[str, list[Segment]]:
    found: dict[str, list[Segment]] = {}
    line, at, of_set, reference, document = 1, 0, "", "", ""
    after = 0
    while tag := _TAG_OR_COMMENT.search(content, after):
        after = tag.end()
        if not tag[1]:
            continue
        line, at = line + content.count("\n", at, tag.start()), tag.start()
        kind = tag[1].lower()
        said = {key.lower(): "".join(values) for key, *values in _ATTRIBUTE.findall(tag[2] or "")}
        if kind == "dataset":
            raise InputError(f"{path} holds all its languages. Name it alone, as the whole split.")
        if kind.endswith("set"):
            of_set = said.get("refid", "")
        elif kind == "doc":
            reference, document = of_set or said.get("sysid", ""), said.get("docid", "")
        elif kind == "seg":
            end = tag if tag[3] else _TAG.search(content, after)
            if end is None or not (tag[3] or end[1].lower() == "/seg"):
                raise InputError(f"{path}, line {line}: this <seg> has no </seg>. Close it.")
            text, after = _ESCAPED.sub(_unescaped, content[after : end.start()]), end.end()
            name = f"segment {said.get('id', '')} of {document!r}"
            found.setdefault(reference, []).append(Segment(line, name, text.strip()))
    if not found:
        raise InputError(f"{path} has no <seg>. Correct the corpus's `format`.")
    if not re.search(rf"</({_SETS})>", content[at:], re.IGNORECASE):
        raise InputError(f"{path}, line {line}: the file is cut short here. Fetch it again.")
    return found
