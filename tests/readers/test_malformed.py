"""`max_malformed`: rows that cannot be read are dropped, with their cause."""

import json
import random

import pyarrow as pa
import pytest

import loaders
from corpusmill import readers
from corpusmill.readers import limits
from corpusmill.readers.faults import Cause
from loaders import InputError
from tests.building import build_in, corpusmill_here, decoded, lines, single, warnings_in
from tests.readers.reading import corpus, locate, texts, write
from tests.readers.test_members import parquet

BY_POSITION, BY_NAME = {"columns": {"de": 0, "en": 1}}, {"columns": {"de": "de", "en": "en"}}
SCORED = BY_POSITION | {"fields": {"score": {"from": 2, "type": "integer"}}}


def unit(de, en, start="<tu>", end="</tu>"):
    both = (f'<tuv xml:lang="{x}"><seg>{own}</seg></tuv>' for x, own in (("de", de), ("en", en)))
    return start + "".join(both) + end


def record(de, en):
    return json.dumps({"de": de, "en": en})


# By format: keys, a good row, what comes before, between and after rows, and bad rows by cause.
KINDS = {
    "tsv": (
        SCORED,
        "{}\t{}\t1".format,
        ("", "\n", "\n"),
        {
            Cause.CELLS: ["no tab", "a\tb\t1\tmore"],
            Cause.ENCODING: ["a\udce9\tb\t1"],
            Cause.FIELD: ["a\tb\tx", "a\tb\t1e+30", "a\tb\t" + "9" * 30],
        },
    ),
    "csv": (
        BY_NAME,
        '"{}",{}'.format,
        ("de,en\r\n", "\r\n", ""),
        {
            Cause.CELLS: ["one", "a,b,c"],
            Cause.QUOTE: ['"open,b', '"a"b,c'],
            Cause.ENCODING: ['"a\n\udcff",b'],
        },
    ),
    "jsonl": (
        BY_NAME,
        record,
        ("", "\n", "\n"),
        {
            Cause.JSON: ['{"de": "cut', "words"],
            Cause.SURROGATE: [record("\ud83d", "b")],
            Cause.RECORD: ['{"de": "a"}', record("a", True)],
            Cause.ENCODING: ['{"de": "\udcc3", "en": "b"}'],
        },
    ),
    "json": (
        BY_NAME,
        record,
        ("[", ",", "]"),
        {Cause.RECORD: ['{"de": "a"}'], Cause.ENCODING: ['{"de": "\udcc3", "en": "b"}']},
    ),
    "tmx": (
        {},
        unit,
        ('<?xml version="1.0"?>\n<tmx><header/>\n<body>', "\n", "\n</body></tmx>"),
        {
            Cause.CONTROL: [unit("a\x0b", "b"), unit("a\n&#x1;", "b")],
            Cause.ENCODING: [unit("a\udce9", "b")],
            Cause.XML: [
                unit("A & B", "b"),
                unit("&nbsp;", "b"),
                unit("a", "b", end=""),
                unit("a", "b", start='<tu id="&">'),
                "<tu><tuv><seg>a</seg></tuv></tu>",
            ],
        },
    ),
}


def read(model, folder, parts=1):
    """Each row's line, and its texts or else its cause."""
    (source,), found = locate(model, folder), []
    for part in (readers.FilePart(index, parts) for index in range(parts)):
        before = readers.lines_before(model, source.files, part)
        for block in readers.read(model, source.files, model.languages, part, allow_faults=True):
            columns = [own.to_pylist() for own in (*block.texts, *block.causes)]
            for line, row in zip(block.lines.tolist(), zip(*columns, strict=True), strict=True):
                own, causes = row[: len(row) // 2], row[len(row) // 2 :]
                found.append((before + line, next(filter(None, causes), own)))
    return found


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("format", KINDS)
def test_bad_rows_anywhere_cost_only_themselves(tmp_path, monkeypatch, format, seed):
    keys, good, (head, between, tail), bad = KINDS[format]
    rng, rows, expected = random.Random(seed), [], []
    monkeypatch.setattr(limits, "BLOCK_BYTES", rng.choice([7, 300, 2**20]))
    monkeypatch.setattr(limits, "CSV_BLOCK_BYTES", rng.choice([7, 300, 2**20]))
    between = "" if format == "tmx" and seed % 3 == 0 else between
    for number in range(40):
        line = 1 + (head + "".join(row + between for row in rows)).count("\n")
        line = number + 1 if format == "json" else line
        is_bad = rng.random() < 0.25 and (number or format != "tsv")
        if is_bad and not (rows and rows[-1].startswith('"open')):
            rows.append(rng.choice(bad[cause := rng.choice(list(bad))]))
            expected.append((line, cause))
        else:
            rows.append(good(f"Tür {number}", f"door {number}"))
            expected.append((line, (f"Tür {number}", f"door {number}")))
    write(tmp_path, {"a": (head + between.join(rows) + tail).encode(errors="surrogateescape")})
    model = corpus(format, "a", **keys)
    assert read(model, tmp_path) == read(model, tmp_path, parts=3) == expected
    with pytest.raises(InputError, match=r"a, (line|record) \d"):
        texts(model, tmp_path)


def test_a_unit_in_a_comment_is_no_row_beside_a_bad_one(tmp_path, any_block_size):
    old, bad, good = f"<!-- {unit('alt', 'old')} -->", unit("a\x01", "b"), unit("Tür", "door")
    rows = ["<tmx><body>", old, bad, old, old, good, old, bad, "<tu/>", "</body></tmx>"]
    write(tmp_path, {"a": lines(rows)})
    expected = [(3, Cause.CONTROL), (6, ("Tür", "door")), (8, Cause.CONTROL), (9, ("", ""))]
    assert read(corpus("tmx", "a"), tmp_path) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_tmx_in_utf_16_goes_on_too(tmp_path, encoding):
    text = lines(["<tmx><body>", unit("a\x01", "b"), unit("Tür", "door"), "</body></tmx>"])
    write(tmp_path, {"a": text.encode(encoding)})
    assert read(corpus("tmx", "a"), tmp_path) == [(2, Cause.CONTROL), (3, ("Tür", "door"))]
    with pytest.raises(InputError, match=r"line 2: XML forbids the control character U\+0001"):
        texts(corpus("tmx", "a"), tmp_path)


NOT_UTF8 = pa.array([b"a", b"\xff"]).cast(options=pa.compute.CastOptions.unsafe(pa.string()))


@pytest.mark.parametrize(
    ("format", "content", "keys", "cause"),
    [
        ("lines", b"a\n\xff", {}, Cause.ENCODING),
        ("lines", b"a\n\x81\n", {"encoding": "gbk"}, Cause.ENCODING),
        ("leipzig", b"1\ta\nb\n", {}, Cause.NUMBER),
        ("parquet", parquet(de=NOT_UTF8), {"columns": {"de": "de"}}, Cause.ENCODING),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_last_row_is_a_row(tmp_path, format, content, keys, cause):
    write(tmp_path, {"a": content})
    assert read(corpus(format, "a", **keys), tmp_path) == [(1, ("a",)), (2, cause)]


@pytest.mark.parametrize(
    ("format", "content", "keys"),
    [
        ("tmx", f"<tmx><body>{unit('a', 'b')}<tu><tuv", {}),
        ("tmx", f"<tmx><body>{unit('a', 'b')}&{unit('a', 'b')}</body></tmx>", {}),
        ("json", f'[{record("a", "b")}, {{"de": ', BY_NAME),
        ("csv", "de,en\na,b\n".encode("utf-16-le"), BY_NAME | {"encoding": "utf-16"}),
    ],
)
def test_a_fault_of_the_whole_file_still_stops_the_reading(tmp_path, format, content, keys):
    write(tmp_path, {"a": content})
    with pytest.raises(InputError, match="a, line 1"):
        read(corpus(format, "a", **keys), tmp_path)


def test_artifacts_store_these_causes():
    assert [cause.value for cause in Cause] == [
        "too few or too many cells",
        "a control character, which XML forbids",
        "bytes that are not of the file's encoding",
        "a field of the wrong type",
        "a file of another format",
        "not valid JSON",
        "no number and tab before the sentence",
        "a page that cannot be unpacked, or is past a limit",
        "a stray or open quote",
        "a record that lacks its text, or has another shape",
        "half of a surrogate pair",
        "not a well-formed unit of TMX",
    ]


def crawl(most, splits=("train",), **dataset):
    config = single({"type": "word"}, **dataset)
    own = {"format": "jsonl", "columns": {"en": "text"}, "splits": dict.fromkeys(splits, "a")}
    config["corpora"]["text"] = own | ({"max_malformed": most} if most else {})
    rows = ["{" if n % 50 == 49 else json.dumps({"text": f"row {n}"}) for n in range(200)]
    return config, {"a": lines(rows)}


@pytest.mark.parametrize("shard_mb", [64, 0.0005])
def test_the_cures_lead_from_a_refusal_to_a_build(tmp_path, shard_mb):
    def build(most):
        config, files = crawl(most)
        return warnings_in(tmp_path, config | {"shard_mb": shard_mb}, files)

    with pytest.raises(InputError, match=r"a, line \d+: not valid JSON.*`max_malformed` drops"):
        build(None)
    for most in 3, 0.019:
        with pytest.raises(InputError, match=rf"a, line 50: not valid JSON.*: {most}` allows"):
            build(most)
    assert build(4) == build(0.02)
    (warning,) = build(4)
    assert "4 of 200 rows of text train (2.0%) are dropped as malformed" in warning
    dropped = json.loads(corpusmill_here("dropped", "store/lm", "--json", cwd=tmp_path).stdout)
    assert [[row[key] for key in ("line", "reason", "text")] for row in dropped] == [
        [line, "malformed", "not valid JSON"] for line in (50, 100, 150, 200)
    ]


def test_an_evaluation_split_never_skips_a_row(tmp_path):
    with pytest.raises(InputError, match=r"line 50.*An evaluation split never skips a row"):
        build_in(tmp_path, *crawl(9, ("train", "test")))


def test_the_version_is_the_same_in_any_shards_and_no_hook_sees_such_a_row(tmp_path):
    config, files = crawl(4, preprocess="hook.py:f", segment_mb=0.001)
    files["hook.py"] = "def f(text, lang):\n    assert text\n    return text\n"
    versions = {
        loaders.load(build_in(tmp_path, config | {"shard_mb": mb}, files) / "lm").version
        for mb in (64, 0.0007)
    }
    assert len(versions) == 1


def test_pairs_stay_aligned_and_lose_only_their_own_languages_rows(tmp_path):
    own = {"format": "parallel", "langs": ["de", "en", "fr"], "splits": {"train": "t"}}
    dataset = {"corpora": ["c"], "pairs": [["de", "en"], ["fr", "en"]], "source_prefix": "<x>"}
    config = {
        "corpora": {"c": own | {"max_malformed": 1}},
        "datasets": {"mt": dataset | {"tokenizer": {"type": "word"}}},
    }
    files = {"t.de": b"A\n\xff\nC\n", "t.en": "a\nb\nc\n", "t.fr": b"1\n2\n\xe9\n"}
    write(tmp_path, files | {"config.yaml": json.dumps(config)})
    built = corpusmill_here("build", cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    rows = decoded(loaders.load(tmp_path / "store/mt"), "train")
    assert [(source[-1], target) for source, target in rows] == [
        ("A", "a"),
        ("C", "c"),
        ("1", "a"),
        ("2", "b"),
    ]
    assert Cause.ENCODING in corpusmill_here("preview", cwd=tmp_path).stdout


@pytest.mark.parametrize("most", [-1, 1.5, True, "9"])
def test_the_limit_is_a_count_or_a_share(most):
    with pytest.raises(ValueError, match="give a count of rows"):
        corpus("lines", "a", max_malformed=most)


def test_a_tmx_of_only_bad_units_does_not_blame_its_languages(tmp_path):
    write(tmp_path, {"a": f"<tmx><body>{unit('&', 'b')}</body></tmx>"})
    assert read(corpus("tmx", "a"), tmp_path) == [(1, Cause.XML)]
