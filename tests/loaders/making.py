"""Splits made by hand for the loaders' tests, and ways to read what a loader gives."""

import importlib.util
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from hypothesis import settings

from loaders.dictionary import Dictionary, SpecialIds
from loaders.format.columns import Ragged, narrowest
from loaders.format.manifest import Group
from loaders.format.rows import Rows, classify
from loaders.format.schema import CHAT_ROWS, PAIR_ROWS, TEXT_ROWS
from loaders.split import Split
from loaders.text.engines import SETTINGS, Settings
from loaders.tokenizer import DICTIONARY, Numbering, Tokenizer

BOS, PAD, EOS, UNK, MASK = range(5)
ROLES = SpecialIds(pad=PAD, bos=BOS, eos=EOS, unk=UNK, mask=MASK)
TEXT = 5  # the first id that is text
PAIRS = [("news", "de"), ("news", "fr"), ("web", "de"), ("web", "cs")]

_FOLDER = tempfile.TemporaryDirectory()


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@cache
def tokenizer(roles=ROLES, size=1000):
    """One that has ids but no engine: loaders never encode."""
    folder = Path(tempfile.mkdtemp(dir=_FOLDER.name))
    Numbering(size, roles, ()).write(folder)
    (folder / SETTINGS).write_bytes(Settings("words", roles).to_bytes())
    Dictionary([f"w{id}" for id in range(size)], special_ids=roles).save(folder / DICTIONARY)
    return Tokenizer(folder)


def _narrow(rows):
    ids = Ragged.from_rows(rows)
    return replace(ids, values=ids.values.astype(narrowest(ids.values.max(initial=0))))


def split_of(name="train", groups=None, vocabulary=None, version="v1", loss=None, **columns):
    """From lists of ids by column. `groups` numbers each row's entry in PAIRS, ascending."""
    names = [column for column in columns if column != "prompt"]
    rows = len(columns[names[0]])
    ids = {c: v if isinstance(v, Ragged) else _narrow(v) for c, v in columns.items()}
    lengths = [ids[c].lengths(np.arange(rows)) for c in names]
    numbers = np.zeros(rows, int) if groups is None else np.array(groups, int)
    known = [
        Group(corpus, (lang, "en")[: len(names)], ((),) * len(names))
        for corpus, lang in PAIRS[: 1 if groups is None else None]
    ]
    origins = np.zeros(rows, int), np.arange(rows) + 1
    schema, spans = (
        PAIR_ROWS if "target" in names else TEXT_ROWS if loss is None else CHAT_ROWS,
        {"loss": Ragged.from_rows(loss)} if loss else {},
    )
    stored = Rows(schema, ids, {}, {}, *origins, *classify(numbers, lengths), spans)
    tokenizers = dict.fromkeys(names, vocabulary or tokenizer())
    return Split.from_rows(name, stored, names, known, tokenizers, version)


def random_rows(count, longest, seed, shortest=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(TEXT, 1000, n) for n in rng.integers(shortest, longest + 1, count)]


def pairs(sizes, longest=12, seed=0, **options):
    """`sizes` is a number of rows, or one for each of PAIRS."""
    groups = None if isinstance(sizes, int) else np.repeat(np.arange(len(sizes)), sizes)
    source, target = (random_rows(np.sum(sizes), longest, [seed, side]) for side in (0, 1))
    return split_of(groups=groups, source=source, target=target, **options)


def texts(count, longest=30, seed=0, **options):
    """None is empty, as in the `train` of any build."""
    rows = [row if len(row) else [TEXT] for row in random_rows(count, longest, seed)]
    return split_of(text=rows, **options)


def counting(lengths, **options):
    """Documents whose ids count up from TEXT through the whole split, so each id is a place."""
    edges = TEXT + np.cumsum([0, *lengths])
    return split_of(text=list(map(np.arange, edges[:-1], edges[1:])), **options)


def plain(batch):
    return {k: v.tolist() if torch.is_tensor(v) else v for k, v in batch.items()}


def indexes(batches):
    return [row for batch in batches for row in batch["index"].tolist()]


def reference(shared, name):
    """One of the scripts that the loaders replace, as a module."""
    spec = importlib.util.spec_from_file_location(name, shared / "reference" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
