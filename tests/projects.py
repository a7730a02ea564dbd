"""Small projects, each a function that returns a config and its files."""

import codecs
import csv
import io
import json
from itertools import permutations
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq

from tests.building import ROOT, lines, sample

BPE = {"type": "sentencepiece", "vocab_size": 420}
BYTELEVEL = {"type": "bytelevel", "vocab_size": 400}
WORD = {"type": "word"}
TAGS = {"source_prefix": ["<from:{source_lang}>", "<to:{target_lang}>"]}
TAGS |= {"target_prefix": "<to:{target_lang}>"}
FOUR = ["de", "en", "xa", "xb"]
THREE = ["de", "en", "xa"]
ODD = [
    "Two  spaces, a\ttab and a no-break\u00a0space.",
    "ﬁne Ｗｉｄｅ ① and e\u0301 beside é",
    "中文没有空格。 हिन्दी 🙂",
    "It's 1234567.89, isn't it?! WE'LL see...",
    "Text that spells </s>, <unk>, [SEP] and <|endoftext|>, and a ▁ too",
]


def rows(start, stop):
    """Those rows of the sample, with two made-up languages of other lengths and letters."""
    both = list(zip(sample("train.de"), sample("train.en"), strict=True))[start:stop]
    return [
        {
            "de": de,
            "en": en,
            "xa": " ".join(codecs.encode(en, "rot13").split()[: 2 + len(de) % 17]),
            "xb": " ".join(reversed(de.upper().replace("E", "Э").split())),
        }
        for de, en in both
    ]


def blank(row, *langs):
    return row | dict.fromkeys(langs or row, "")


def aligned(prefixes, langs=FOUR):
    return {f"{p}.{x}": lines(row[x] for row in own) for p, own in prefixes.items() for x in langs}


def dataset(pairs, tokenizer, corpora=("text",), **keys):
    return {"corpora": list(corpora), "pairs": list(pairs), "tokenizer": tokenizer, **keys}


def bilingual(**datasets):
    """A corpus of which no row is dropped, and a dataset from de to en for each set of keys."""
    odd = [{"de": text, "en": text} for text in ODD]
    files = aligned({"train": rows(0, 80) + odd, "test": rows(80, 85) + odd}, ["de", "en"])
    splits = {"train": "train", "test": "test"}
    corpus = {"format": "parallel", "langs": ["de", "en"], "splits": splits}
    datasets = {name: dataset([("de", "en")], **keys) for name, keys in datasets.items()}
    return {"corpora": {"text": corpus}, "datasets": datasets}, files


def trained_tokenizers():
    return bilingual(
        bpe={"tokenizer": BPE},
        unigram={"tokenizer": BPE | {"model": "unigram"}},
        normalized={
            "tokenizer": BPE | {"vocab_size": 200, "normalize": "nmt_nfkc_cf"},
            "filter": {"max_unknown_share": 1},
        },
        bytelevel={"tokenizer": BYTELEVEL},
        word={"tokenizer": WORD | {"lowercase": True, "min_count": 2}},
        per_side={"tokenizer": {"source": BPE, "target": BYTELEVEL}, **TAGS},
        symbols={"tokenizer": BPE, "symbols": ["Kinder", "..."], "special_ids": {"pad": 4}},
    )


def model_file():
    config, files = bilingual(
        plain={"tokenizer": {"type": "pretrained", "path": "given.model"}},
        tagged={
            "tokenizer": {"type": "pretrained", "path": "given.model"},
            "symbols": ["<from:de>", "<to:en>"],
            **TAGS,
        },
    )
    model = ROOT / "tests/stored/format1/small/mt/tokenizers/source/sentencepiece.model"
    return config, files | {"given.model": model.read_bytes()}


def from_hub(name):
    return bilingual(mt={"tokenizer": {"type": "pretrained", "path": name}})


def dictionaries():
    config, files = bilingual(
        min_count={"tokenizer": BPE, "dictionary": {"min_count": 3}, **TAGS},
        path={"tokenizer": WORD, "dictionary": {"path": "dict.txt"}, **TAGS},
        pad_to={"tokenizer": BYTELEVEL, "dictionary": {"pad_to": 512}, **TAGS},
        wide_ids={"tokenizer": WORD, "dictionary": {"min_count": 2, "pad_to": 66_000}, **TAGS},
        per_side={
            "tokenizer": {"source": WORD, "target": WORD},
            "dictionary": {"source": {"min_count": 2}, "target": {"path": "dict.txt"}},
        },
    )
    return config, files | {"dict.txt": "the 9\nder 7\nunseen 0\n<to:en> 0\nin 3\nThe 2\n"}


def four_way_corpus(**keys):
    """Files that end in each way that is allowed, with repeats and overlap within and across."""
    a, b, c, valid, test = rows(0, 20), rows(20, 36), rows(36, 44), rows(44, 48), rows(48, 52)
    a[3], a[7] = blank(a[3]), blank(a[7], "xa")
    a[9] = a[1] | {"xb": a[9]["xb"]}  # a repeat in some directions only
    a[11] |= {"en": test[0]["en"]}
    a[13] |= {"de": "Ja.", "xa": "qqq zzz jjj www kkk vvv"}
    # Equally many lines: these are rows only in the directions where one side has text.
    a[-2], a[-1] = blank(a[-2], "de", "en"), blank(a[-1], "de", "en", "xa")
    b[2], b[5], b[8] = a[2], valid[1], b[8] | {"de": a[5]["en"], "en": a[5]["de"]}
    test[1], test[-1] = blank(test[1], "en"), blank(test[-1], "de", "xb")
    files = aligned({"a": a, "b": b, "c": c, "valid": valid, "test1": test, "test2": rows(52, 54)})
    # Text that ends on the same line: these are no rows.
    files["b.de"] += "\n\n"
    files["b.xa"] += " \n"
    files["valid.en"] += "\n"
    splits = {"train": ["a", "b", "c"], "valid": "valid", "test": ["test1", "test2"]}
    return {"format": "parallel", "langs": FOUR, "splits": splits, **keys}, files


def four_way(min_count=40, **keys):
    corpus, files = four_way_corpus(**keys)
    mt = dataset(
        permutations(FOUR, 2),
        BPE,
        dictionary={"min_count": min_count},
        clean={"dedup": True, "drop_eval_overlap": True},
        holdout={"valid": 2},
        filter={"min_len": 10, "max_len": 70, "max_ratio": 2.5, "max_unknown_share": 0.06},
        **TAGS,
    )
    return {"corpora": {"text": corpus}, "datasets": {"mt": mt}}, files


def four_way_with_max_rows():
    # Some directions have 18 rows in the first file, some 19 and some 20.
    return four_way(min_count=13, max_rows=25)


def four_way_in_other_uses():
    corpus, files = four_way_corpus()
    pairs = [("xa", "de"), ("de", "en"), ("en", "xb")]
    datasets = {
        "per_side": dataset(
            pairs,
            {"source": BYTELEVEL, "target": WORD},
            clean={"dedup": {"match": "loose", "side": "source"}, "normalize": "NFD"},
            keep_text=True,
            **TAGS,
        ),
        "one_column": {"corpora": ["text"], "lang": "de", "tokenizer": WORD, "holdout": {"dev": 3}},
    }
    return {"corpora": {"text": corpus}, "datasets": datasets}, files


def table_rows():
    table = [{lang: row[lang] for lang in THREE} for row in rows(100, 130)]
    table[4], table[9], table[15] = blank(table[4], "xa"), blank(table[9]), table[2]
    table[20] |= {"en": ' She said, "no".  '}
    table[-2], table[-1] = blank(table[-2], "de", "en"), blank(table[-1], "de", "en")
    return table


def with_blank_lines(records):
    return lines([*records[:12], "", *records[12:22], "", "", *records[22:], "", ""])


def three_way(name, content, **keys):
    corpus = {"format": name, "splits": {"train": f"train.{name}", "test": f"test.{name}"}, **keys}
    pairs = [("de", "en"), ("en", "de"), ("xa", "en"), ("de", "xa")]
    clean = {"dedup": True, "drop_eval_overlap": False}  # both splits have the same rows
    mt = dataset(pairs, WORD, clean=clean, filter={"max_len": 20}, **TAGS)
    files = {f"train.{name}": content, f"test.{name}": content}
    return {"corpora": {"text": corpus}, "datasets": {"mt": mt}}, files


def tsv_file():
    records = ["\t".join(row) for row in [THREE, *(row.values() for row in table_rows())]]
    return three_way("tsv", with_blank_lines(records), columns={x: x for x in THREE})


def csv_file():
    table, records = table_rows(), []
    table[6] |= {"de": "Eine Zelle\n\nmit drei Zeilen"}
    for row in [THREE, *(row.values() for row in table)]:
        csv.writer(record := io.StringIO()).writerow(row)
        records.append(record.getvalue().removesuffix("\n"))
    return three_way("csv", with_blank_lines(records), columns={x: x for x in THREE})


def records():
    table = table_rows()
    table[6] |= {"de": "Ein Feld\n\nmit drei Zeilen", "xa": None}
    return [{"text": row} for row in table]


def jsonl_file():
    content = with_blank_lines([json.dumps(record) for record in records()])
    return three_way("jsonl", content, columns={x: f"text.{x}" for x in THREE})


def parquet_file():
    pq.write_table(pa.Table.from_pylist(records()), content := io.BytesIO(), row_group_size=7)
    return three_way("parquet", content.getvalue(), columns={x: f"text.{x}" for x in THREE})


def tmx_file():
    units = [[(lang, text) for lang, text in row.items() if text] for row in table_rows()]
    units[6].append(("de", "Ein zweiter Wortlaut."))
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'
    body = with_blank_lines(
        [f"<tu>{''.join(variant.format(x, escape(text)) for x, text in u)}</tu>" for u in units]
    )
    return three_way("tmx", f'<tmx version="1.4"><header/><body>\n{body}</body></tmx>', langs=THREE)


def lines_file():
    corpus = {"format": "lines", "lang": "en", "splits": {"train": "a.txt", "test": "a.txt"}}
    corpora = {"text": corpus, "head": corpus | {"max_rows": 24}}
    lm = {"corpora": list(corpora), "lang": "en", "tokenizer": BYTELEVEL, "keep_text": True}
    lm["clean"] = {"drop_eval_overlap": False}
    content = "\ufeff" + with_blank_lines([row["en"] + "\r" for row in rows(0, 40)] + ODD)
    return {"corpora": corpora, "datasets": {"lm": lm}}, {"a.txt": content}


HOOK = """\
def prepare(source, target, source_lang, target_lang, corpus):
    kind = len(source + target) % 5
    if kind == 0 or not (source and target):
        return None
    if kind == 1:
        return None, f"{source} = {target}", f"{source} ="
    if kind == 2:
        return source.lower(), target, target.split()[0]
    return f"{source} {target_lang}", f"{target} {source_lang} {corpus}"


def by_split(source, target, source_lang, target_lang, split):
    return (source.upper() if split == "train" else source), target
"""


def hooks():
    corpus, files = four_way_corpus()
    pairs = [("de", "en"), ("en", "de"), ("de", "xa")]
    datasets = {
        "prompts": dataset(
            pairs,
            BPE,
            preprocess="hook.py:prepare",
            clean={"dedup": True, "drop_eval_overlap": True},
            filter={"max_len": 90},
            holdout={"valid": 2},
            keep_text=True,
            **TAGS,
        ),
        "by_split": dataset(pairs, WORD, preprocess="hook.py:by_split"),
    }
    return {"corpora": {"text": corpus}, "datasets": datasets}, files | {"hook.py": HOOK}


def two_corpora():
    real = {"format": "parallel", "langs": THREE, "splits": {"train": "a", "test": "test"}}
    back = real | {"splits": {"train": "b"}, "pairs": [["de", "en"]]}
    back |= {"source_prefix": ["<back>", "<to:{target_lang}>"], "target_prefix": "<noisy>"}
    pairs = [("de", "en"), ("en", "de"), ("xa", "en")]
    mt = dataset(pairs, BPE, ["real", "back"], clean={"dedup": True}, **TAGS)
    files = aligned({"a": rows(0, 30), "b": rows(25, 50), "test": rows(50, 54)}, THREE)
    return {"corpora": {"real": real, "back": back}, "datasets": {"mt": mt}}, files


def sampled_training():
    """No row is dropped or held out, so the rows read are the rows kept."""
    corpora = {
        "large": {"format": "parallel", "langs": THREE, "splits": {"train": "a"}},
        "small": {"format": "parallel", "langs": ["en", "xb"], "splits": {"train": "b"}},
    }
    pairs = [("de", "en"), ("en", "de"), ("xa", "en"), ("en", "xb")]
    tokenizers = {
        "all": BPE,
        "sample_mb": BPE | {"sample_mb": 0.008},
        "temperature": BPE | {"temperature": 5},
        "both": BYTELEVEL | {"sample_mb": 0.008, "temperature": 3},
    }
    datasets = {name: dataset(pairs, own, corpora) for name, own in tokenizers.items()}
    files = aligned({"a": rows(0, 50), "b": rows(50, 58)})
    return {"corpora": corpora, "datasets": datasets}, files


# These have text in shapes that a shard's edge could cut wrongly.
SHARDED = [
    four_way,
    four_way_with_max_rows,
    four_way_in_other_uses,
    csv_file,
    jsonl_file,
    parquet_file,
    tmx_file,
    lines_file,
    dictionaries,
    hooks,
    two_corpora,
    sampled_training,
]
