"""WMT's XML since 2021: each document with its source, its references and systems' outputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from corpusmill.readers import limits
from corpusmill.readers.text import xml_chunks, xml_encoding
from corpusmill.readers.wmt_sides import chosen
from loaders.errors import InputError

_EACH_SIDE = "If it has one language, name a file for each, as in {de: PATH, en: PATH}."


def rows(
    path: Path, encoding: str, reference: str | None, langs: Sequence[str]
) -> Iterator[list[str]]:
    """One for each segment of a source. A test suite has no reference, and gives none."""
    documents = [x for x in _root(path, encoding).iter("doc") if "testsuite" not in x.attrib]
    texts = [text for x in documents for text in x if text.tag in ("src", "ref")]
    translators: dict[str, str | None] = {}
    for lang in langs:
        if not any(text.get("lang") == lang for text in texts):
            known = ", ".join(sorted({text.get("lang", "") for text in texts})) or "none"
            raise InputError(f"{path} has no text in {lang}, only in: {known}. Correct `langs`.")
        by_document = [_references(document, lang) for document in documents]
        names = sorted({name for references in by_document for name in references})
        is_choice = reference or any(len(references) > 1 for references in by_document)
        where = f"{path}, in {lang},"
        translators[lang] = chosen(names, reference, where) if names and is_choice else None
    for document in documents:
        for text in (child for child in document if child.tag in ("src", "ref")):
            ids = [segment.get("id") for segment in text.iter("seg")]
            if len(set(ids)) < len(ids):
                raise InputError(
                    f"{path}: in the document {document.get('id', '')!r}, the segments of a "
                    f"<{text.tag}> do not each have their own `id`, which pairs them. Number them."
                )
        sides = [_side(document, lang, translators[lang]) for lang in langs]
        for segment in document.iterfind("src//seg"):
            yield [side.get(segment.get("id"), "") for side in sides]


def _references(document: ElementTree.Element, lang: str) -> dict[str, ElementTree.Element]:
    """Return them by translator. The text from which the source was translated has none."""
    found = (text for text in document.findall("ref") if text.get("lang") == lang)
    return {text.get("translator", ""): text for text in found}


def _side(
    document: ElementTree.Element, lang: str, translator: str | None
) -> dict[str | None, str]:
    """Return the text by segment: the source's if it has that language, or else a reference's."""
    texts = [text for text in document.findall("src") if text.get("lang") == lang]
    references = _references(document, lang)
    is_only_one = len(references) == 1 and (translator is None or "" in references)
    texts += (text for name, text in references.items() if is_only_one or name == translator)
    segments = texts[0].iter("seg") if texts else ()
    return {segment.get("id"): "".join(segment.itertext()).strip() for segment in segments}


def _root(path: Path, encoding: str) -> ElementTree.Element:
    parser, size = ElementTree.XMLParser(encoding=xml_encoding(encoding)), 0
    try:
        for chunk in xml_chunks(path, "wmt", encoding):
            if (size := size + len(chunk)) > limits.MAX_ROW_BYTES:
                raise limits.too_large(str(path), "A test set is read whole: split it.")
            parser.feed(chunk)
        root: ElementTree.Element = parser.close()
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not well-formed XML ({error}). {_EACH_SIDE}") from None
    if root.tag != "dataset":
        raise InputError(f"{path} is <{root.tag}>, and not WMT's <dataset>. {_EACH_SIDE}")
    return root
