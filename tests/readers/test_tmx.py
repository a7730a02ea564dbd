import pytest

from loaders.errors import InputError


def unit(*variants):
    inner = (f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in variants)
    return f"<tu><note>no text</note>{''.join(inner)}</tu>"


def tmx(*units, prolog=""):
    return f'{prolog}<tmx version="1.4"><header/><body>\n' + "\n".join(units) + "</body></tmx>"


PLAIN = unit(("en", "door"), ("de", "Tür"))


def test_a_unit_is_a_row_at_its_line_and_a_missing_side_is_empty(read, any_block_size):
    content = tmx(PLAIN, unit(("fr", "oui"), ("en", "\n yes ")), unit(("de", "ja")))
    assert read("tmx", content) == [(2, "Tür", "door"), (3, "", "yes"), (5, "ja", "")]


def test_native_codes_are_not_text_but_highlights_and_escapes_are(read):
    seg = (
        '<bpt i="1">&lt;a title="<sub>tip</sub>"></bpt>A <hi>&amp;</hi><ept i="1">&lt;/a></ept> '
        '<ph>{1}</ph><it pos="end">x</it><ut>y</ut>&#66;<![CDATA[<c>]]><!-- no -->'
    )
    assert read("tmx", tmx(unit(("de", seg), ("en", "x")))) == [(2, "A & B<c>", "x")]


def test_a_language_covers_its_regions_in_any_case(read):
    content = tmx(unit(("DE-de", "a"), ("en_US", "x")).replace("xml:lang", "lang"))
    assert read("tmx", content) == [(2, "a", "x")]


def test_two_regions_are_told_apart_or_refused(read):
    content = tmx(unit(("pt-BR", "a"), ("pt-PT", "b"), ("en", "x")))
    assert read("tmx", content, langs=["pt-BR", "pt"]) == [(2, "a", "b")]
    with pytest.raises(InputError, match=r"line 2: this unit has pt-br and pt-pt.*`langs`"):
        read("tmx", content, langs=["pt", "en"])


def test_each_wording_in_a_unit_is_a_row(read):
    content = tmx(unit(("de", "a"), ("en", "x"), ("de", "b")))
    assert read("tmx", content) == [(2, "a", "x"), (2, "b", "x")]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1", "windows-1252"])
def test_the_declared_encoding_is_used(read, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    assert read("tmx", tmx(PLAIN, prolog=prolog).encode(encoding)) == [(2, "Tür", "door")]


def test_the_encoding_key_overrules_the_declaration(read):
    content = tmx(PLAIN, prolog='<?xml version="1.0" encoding="GB18030"?>').encode("gb18030")
    with pytest.raises(InputError, match="`encoding`"):
        read("tmx", content)
    assert read("tmx", content, encoding="gb18030") == [(2, "Tür", "door")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            tmx(unit(("de", "a"))),
            "no second language: no unit has text in en. Its languages are: de",
        ),
        (tmx(PLAIN, unit(("de", "a & b"))), "line 3: not well-formed XML"),
        (tmx(PLAIN)[:-3], "not well-formed XML"),
        (tmx(PLAIN).encode("latin-1"), "line 2: .*`encoding`"),
        ("<xliff/>", "this is <xliff>, not <tmx>"),
        (tmx("<tu><tuv><seg>a</seg></tuv></tu>"), "line 2: a <tuv> needs an xml:lang"),
        (tmx("<tu><seg>a</seg></tu>"), "needs a <tuv>"),
        (tmx(PLAIN, prolog='<!DOCTYPE tmx [<!ENTITY a "b">]>'), "entity &a;"),
        (tmx(unit(("de", "&nbsp;")), prolog='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'), "entity &nbsp;"),
    ],
    ids=["one-sided", "amp", "cut", "bytes", "root", "lang", "seg", "declared", "undeclared"],
)
def test_what_the_specification_forbids_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read("tmx", content)
