"""Real corpora, as their makers ship them, against a plain reading of the same bytes."""

import gzip
import json
from xml.etree import ElementTree

import pytest

import loaders
from corpusmill import readers
from corpusmill.config.load import load_config
from loaders.errors import InputError
from tests.readers.reading import corpus, locate, texts

NTREX = ["amh", "arb", "deu", "hin", "jpn", "rus", "tha", "zho-CN"]
TRANSLATION = {"columns": {"en": "translation.en", "ro": "translation.ro"}}
CORPORA = {
    "multi30k": ("parallel", "multi30k/train", {"langs": ["de", "en", "fr", "cs"]}, 29_000),
    "ntrex": (
        "parallel",
        {lang: f"ntrex/*.{lang}.txt" for lang in ["eng", *NTREX]},
        {"langs": ["eng", *NTREX]},
        1997,
    ),
    "wmt": (
        "parallel",
        {"en": "wmt-opennmt/src-train.txt", "de": "wmt-opennmt/tgt-train.txt"},
        {},
        10_000,
    ),
    "paracrawl": ("tsv", "paracrawl-v3/sorted.*", {"columns": {"en": 2, "xx": 3}}, 6000),
    "tatoeba": ("tsv", "tatoeba/cmn.txt", {"columns": {"en": 0, "zh": 1}}, 26_388),
    "tico-fr": ("tmx", "tmx/all.en-fr.tmx", {"langs": ["en", "fr"]}, 3071),
    "tico-ar": ("tmx", "tmx/all.en-ar.tmx.zip", {"langs": ["en", "ar"]}, 3071),
    "wmt16": ("jsonl", "hf-jsonl/*/*.json", TRANSLATION, 57),
    "leipzig": ("leipzig", "leipzig", {}, 29_990),
    "leipzig-archive": ("leipzig", "leipzig-archive/deu_wikipedia_2021_10K.tar.gz", {}, 10_000),
    "books": ("documents", "books", {}, 26),
    "books-latin1": ("documents", "books-latin1", {"encoding": "latin-1"}, 2),
    "papers": ("jsonl", "papers/*/*.txt", {"columns": {"en": "article_text"}}, 6),
}


@pytest.fixture
def data(shared):
    return shared / "data"


def model(name):
    format, train, keys, _ = CORPORA[name]
    return corpus(format, train, **keys)


def plain_lines(content):
    return content.decode("utf-8-sig").removesuffix("\n").split("\n")


@pytest.mark.parametrize("name", CORPORA)
def test_every_corpus_reads_as_it_lies(data, name):
    for lang in model(name).languages:
        assert len(texts(model(name), data, [lang])) == CORPORA[name][3]


def test_parallel_rows_are_the_stripped_lines(data):
    de, en = (gzip.decompress((data / f"multi30k/train.{x}.gz").read_bytes()) for x in ("de", "en"))
    plain = [(a.strip(), b.strip()) for a, b in zip(plain_lines(de), plain_lines(en), strict=True)]
    assert texts(model("multi30k"), data, ["de", "en"]) == plain
    assert "\t" in plain[7365][0]


def test_quotes_swallow_no_row_of_a_crawl(data):
    paths = sorted(data.glob("paracrawl-v3/sorted.*"))
    cells = [line.split("\t") for path in paths for line in plain_lines(path.read_bytes())]
    assert texts(model("paracrawl"), data) == [(row[2].strip(), row[3].strip()) for row in cells]


def test_tmx_rows_are_the_trees_segments(data):
    units = ElementTree.parse(data / "tmx/all.en-fr.tmx").iter("tu")
    plain = [tuple(seg.text.strip() for seg in unit.iter("seg")) for unit in units]
    assert texts(model("tico-fr"), data) == plain


def test_a_tmx_without_a_second_language_is_refused(data):
    with pytest.raises(InputError, match=r"all.en_ckb.tmx has no second language"):
        texts(corpus("tmx", "tmx/all.en_ckb.tmx", langs=["en", "ckb"]), data)


def test_latin1_books_are_refused_as_utf8(data):
    with pytest.raises(InputError, match=r"14155-8.txt, line \d+: .*`encoding`"):
        texts(corpus("documents", "books-latin1"), data)


def test_leipzig_counts_its_words(data):
    sources = [source.files for source in locate(model("leipzig"), data)]
    counts = readers.statistics(model("leipzig"), sources)
    assert counts == {"distinct_words": 89_061, "running_words": 485_592}


def test_the_arxiv_example_reads_the_authors_schema(data, pytestconfig):
    arxiv = load_config(pytestconfig.rootpath / "examples/arxiv.yaml").corpora["arxiv"]
    record = json.loads((data / "papers/arxiv-dataset/train.txt").read_text())
    assert texts(arxiv, data / "papers") == [("\n".join(record["article_text"]),)]


@pytest.mark.parametrize("name", ["pg19", "arxiv"])
def test_the_example_configs_are_valid(pytestconfig, name):
    config = load_config(pytestconfig.rootpath / f"examples/{name}.yaml")
    assert list(config.corpora[name].splits) == ["train", "valid", "test"]
    assert config.datasets[name].tokenizer.path.endswith("bert-base-uncased")


def test_every_corpus_builds_as_it_lies(data, build, tmp_path):
    for folder in data.iterdir():
        (tmp_path / folder.name).symlink_to(folder)
    corpora = {name: model(name).model_dump(exclude_unset=True) for name in CORPORA}
    corpora["books"]["max_rows"] = 2  # for time; all are read above
    datasets = {}
    for name in CORPORA:
        first, *others = model(name).languages
        columns = {"pairs": [[first, others[-1]]]} if others else {"lang": first}
        words = {"type": "word", "splitter": "whitespace", "min_count": 3}
        datasets[name] = {"corpora": [name], "tokenizer": words, **columns}
    store = build({"corpora": corpora, "datasets": datasets})
    for name, (*_, rows) in CORPORA.items():
        # The WMT sample has one empty line.
        kept = corpora[name].get("max_rows", rows) - (name == "wmt")
        assert len(loaders.load(store / name)["train"]) == kept
