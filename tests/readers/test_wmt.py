import pytest

import loaders
from loaders import InputError
from tests.readers.reading import corpus, numbered, texts, write

ROWS = [("Salz & Öl", "Salt & oil"), ("a < b, R&notiz", "a < b"), ("", "Nothing")]
SIDES = {"de": "de.sgm", "en": "en.sgm"}


def sgml(*documents, kind="refset"):
    """A document is its attributes and its segments."""
    body = "".join(
        f"<DOC {attributes}>\r\n<p>\r\n"
        + "".join(f"<seg id={n}> {text}</seg>\r\n" for n, text in enumerate(segments, 1))
        + "</p>\r\n</DOC>\r\n"
        for attributes, segments in documents
    )
    return f'\ufeff<{kind} setid="x">\r\n{body}</{kind}>\r\n'


SOURCE = sgml(('docid="a"', ["Salz &amp; &#214;l", "a < b, R&notiz", ""]), kind="srcset")
REFERENCE = 'sysid="one" docid="a"', ["Salt & oil", "a &lt; b", "Nothing"]
XML = """<?xml version='1.0' encoding='utf-8'?>
<dataset><collection>
<doc id="a"><src lang="de"><p><seg id="1">Salz &amp; Öl</seg></p><p><seg id="2">Ja</seg></p></src>
<hyp lang="en"><seg id="1">wrong</seg></hyp>
<ref lang="en" translator="A"><p><seg id="2">Yes</seg><seg id="1">Salt</seg></p></ref>
<ref lang="en" translator="B"><p><seg id="1">Oil</seg></p></ref></doc>
<doc id="b" testsuite="x"><src lang="de"><seg id="1">Probe</seg></src></doc>
<doc id="c"><src lang="en"><seg id="1">No</seg></src>
<ref lang="de" translator="C"><seg id="1">Nein</seg></ref></doc>
</collection></dataset>"""


def wmt(train, **keys):
    return corpus("wmt", train, **{"langs": ["de", "en"], **keys})


def test_sgml_is_read_though_it_is_not_xml(tmp_path, any_block_size):
    write(tmp_path, {"de.sgm": SOURCE, "en.sgm": sgml(REFERENCE)})
    assert numbered(wmt(SIDES), tmp_path) == [(n, *row) for n, row in enumerate(ROWS, 1)]


def test_comments_are_no_rows_and_cdata_is_text(tmp_path):
    content = sgml(('docid="a"', ["a <!-- b", "<![CDATA[c &amp; d]]> &amp; e", "f --> g"]))
    content = content.replace("<p>", "<!--\n<seg id=0>old</seg> -->")
    write(tmp_path, {"de.sgm": "<!-- A note -->\n" + content.removeprefix("\ufeff")})
    assert texts(wmt(SIDES), tmp_path, ["de"]) == [("a <!-- b",), ("c &amp; d & e",), ("f --> g",)]


def test_one_of_several_references_must_be_chosen(tmp_path):
    both = sgml(REFERENCE, ('sysid="two" docid="a"', "xyz"))
    write(tmp_path, {"de.sgm": SOURCE, "en.sgm": both, "all.xml": XML})
    with pytest.raises(InputError, match=r"references 'one', 'two'.*`reference`"):
        texts(wmt(SIDES), tmp_path)
    assert [en for _, en in texts(wmt(SIDES, reference="two"), tmp_path)] == list("xyz")
    with pytest.raises(InputError, match=r"all.xml, in en, has the references 'A', 'B'"):
        texts(wmt("all.xml", reference="Z"), tmp_path)


@pytest.mark.parametrize(("reference", "english"), [("A", ["Salt", "Yes"]), ("B", ["Oil", ""])])
def test_xml_is_read_in_both_directions_without_outputs_or_suites(tmp_path, reference, english):
    write(tmp_path, {"all.xml": XML})
    rows = list(zip([*english, "No"], ["Salz & Öl", "Ja", "Nein"], strict=True))
    assert texts(wmt("all.xml", reference=reference), tmp_path, ["en", "de"]) == rows


def test_segments_that_share_an_id_are_refused_and_not_read_as_the_last(tmp_path):
    text = '<{0} lang="{1}"><p><seg id="1">a</seg></p><p><seg id="N">b</seg></p></{0}>'.format
    content = f'<dataset><doc id="x">{text("src", "de")}{text("ref", "en")}</doc></dataset>'
    write(tmp_path, {"a.xml": content.replace("N", "1"), "b.xml": content.replace("N", "2")})
    with pytest.raises(InputError, match=r"a.xml: in the document 'x', .* own `id`"):
        texts(wmt("a.xml"), tmp_path)
    assert texts(wmt("b.xml"), tmp_path) == [("a", "a"), ("b", "b")]


def test_iwslts_files_lose_what_is_about_a_talk(tmp_path):
    xml = '<?xml version="1.0"?>\n<mteval><{0}><doc docid="7">\n<title>T</title>\n{1}</doc></{0}>'
    files = {
        "tags.de": '<doc docid="1">\n<title>T</title>\n<b> & eins\n\nzwei\n</doc>\n\n',
        "tags.en": '<url>u</url>\n<reviewer href="x">R</reviewer>\n<b> & one\nhm\ntwo\n',
        "de.xml": xml.format("srcset", '<seg id="1"> drei </seg><seg id="2"/>'),
        "en.xml": xml.format("refset", '<seg id="1">three</seg><seg id="2">four</seg>'),
    }
    write(tmp_path, files)
    rows = [("<b> & eins", "<b> & one"), ("", "hm"), ("zwei", "two"), ("drei", "three")]
    assert texts(wmt(["tags", {"de": "de.xml", "en": "en.xml"}]), tmp_path) == [*rows, ("", "four")]


@pytest.mark.parametrize(
    ("train", "content", "message"),
    [
        (SIDES, sgml((REFERENCE[0], "ab")), "segment 3 of 'a' on line 6, where .*en.sgm ends"),
        (SIDES, sgml(('docid="b"', "abc")), "where .*en.sgm has segment 1 of 'b' on line 4"),
        (SIDES, sgml(REFERENCE).replace("</seg>", "", 1), "line 4: this <seg> has no </seg>"),
        (SIDES, sgml(REFERENCE).partition("</p>")[0], "line 6: the file is cut short"),
        (SIDES, XML, "holds all its languages. Name it alone"),
        ("en.xml", SOURCE, "not well-formed XML .* name a file for each"),
        ("en.xml", "<mteval/>", "is <mteval>, and not WMT's <dataset>"),
        ("en.xml", XML.replace('"de"', '"cs"'), "no text in de, only in: cs, en"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_refused_by_cause(tmp_path, train, content, message):
    write(tmp_path, {"de.sgm": SOURCE, "en.sgm": content, "en.xml": content})
    with pytest.raises(InputError, match=message):
        texts(wmt(train), tmp_path)


def test_a_test_set_is_found_in_train(build):
    langs = {"langs": ["de", "en"]}
    tests = {"format": "wmt", "reference": "A", "splits": {"valid": SIDES, "test": "all.xml"}}
    own = {"tokenizer": {"type": "word"}, "clean": {"drop_eval_overlap": True}, "pairs": "all"}
    config = {
        "corpora": {
            "a": {"format": "parallel", "splits": {"train": "t"}} | langs,
            "b": tests | langs,
        },
        "datasets": {"mt": {"corpora": ["a", "b"], **own}},
    }
    files = {"de.sgm": SOURCE, "en.sgm": sgml(REFERENCE), "all.xml": XML}
    data = loaders.load(build(config, files | {"t.de": "x\nNein\ny", "t.en": "a < b\nz\nw"}) / "mt")
    assert [len(data[split]) for split in ("train", "valid", "test")] == [2, 6, 6]
    assert list(data["train"].to_pandas().line) == [3, 3]


@pytest.mark.parametrize("keys", [{}, {"reference": "B"}])
def test_an_original_needs_no_choice_beside_other_documents_translations(read, keys):
    documents = (
        f'<doc><src lang="de"><seg id="1">{de}</seg></src>'
        f'<ref lang="en"{translator}><seg id="1">{en}</seg></ref></doc>'
        for de, en, translator in (("Auf.", "Up.", ' translator="B"'), ("Ab.", "Down.", ""))
    )
    content = f"<dataset>{''.join(documents)}</dataset>"
    rows = read("wmt", content, "a.xml", langs=["de", "en"], **keys)
    assert rows == [(1, "Auf.", "Up."), (2, "Ab.", "Down.")]
