"""Small tokenizers of the translation models, in their own layouts, saved by their own classes."""

import io
import json
import random
import shutil
import tempfile
import warnings
from functools import cache
from pathlib import Path
from unittest.mock import patch

import sentencepiece as spm

import loaders
from corpusmill.planning import engines
from tests.building import build_in, hub, phrases, sample

# By model: its tags for German and English.
LANGUAGES = {
    "mbart50": ("de_DE", "en_XX"),
    "mbart50-saved": ("de_DE", "en_XX"),
    "nllb": ("deu_Latn", "eng_Latn"),
    "m2m100": ("__de__", "__en__"),
}
HUB = {"t5": "google-t5/t5-small", "bart": "facebook/bart-large-cnn"}
MADE = ["marian", "marian-multi", "marian-separate", *LANGUAGES]

_HOME = tempfile.TemporaryDirectory()


def _train(path, langs, kind, size):
    written = io.BytesIO()
    spm.SentencePieceTrainer.train(
        sentence_iterator=(line for lang in langs for line in sample(f"train.{lang}")),
        model_writer=written,
        model_type=kind,
        vocab_size=size,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(written.getvalue())
    model = spm.SentencePieceProcessor(model_proto=written.getvalue())
    return [model.id_to_piece(id) for id in range(3, size)]


def _vocab(path, first, pieces, last=()):
    """In another order than the model's, and without two of its pieces, as real ones are."""
    pieces = sorted(set(pieces))
    random.Random(0).shuffle(pieces)
    tokens = [*first, *pieces[2:], *last]
    path.write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    return str(path)


@cache
def model_path(name):
    """What a config and `from_pretrained` take."""
    if name in HUB:
        hub(HUB[name])
        return HUB[name]
    raw, folder = Path(_HOME.name, f"{name}-raw"), Path(_HOME.name, name)
    raw.mkdir()
    with warnings.catch_warnings(action="ignore"):  # Marian's class would like sacremoses
        _make(name, raw).save_pretrained(folder)
    if name == "mbart50":  # as on the hub: no tokenizer.json, and the class only in config.json
        (folder / "tokenizer.json").unlink()
        shutil.copy(raw / "sentencepiece.bpe.model", folder)
        codes = {"additional_special_tokens": _mbart_codes()}
        (folder / "special_tokens_map.json").write_text(json.dumps(codes))
        (folder / "tokenizer_config.json").write_text("{}")
        config = {"model_type": "mbart", "tokenizer_class": "MBart50Tokenizer"}
        (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def _mbart_codes():
    from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES

    return FAIRSEQ_LANGUAGE_CODES


def _make(name, raw):
    import transformers

    if name.startswith("marian"):
        models = raw / "source.spm", raw / "target.spm"
        source = _train(models[0], ["de"], "unigram", 150)
        target = _train(models[1], ["en"], "unigram", 130)
        first, last = ["</s>", "<unk>"], ["<pad>"]
        if name == "marian-separate":
            vocabs = [
                _vocab(raw / x, first, own, last) for x, own in (("a", source), ("b", target))
            ]
            return transformers.MarianTokenizer(*map(str, models), *vocabs, separate_vocabs=True)
        tags = [">>eng<<", ">>fra<<"] * (name == "marian-multi")
        vocab = _vocab(raw / "vocab.json", first, source + target, tags + last)
        return transformers.MarianTokenizer(*map(str, models), vocab)
    model = raw / "sentencepiece.bpe.model"
    pieces = _train(model, ["de", "en"], "unigram" if name.startswith("mbart") else "bpe", 250)
    if name == "m2m100":
        vocab = _vocab(raw / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>"], pieces)
        return transformers.M2M100Tokenizer(vocab, str(model))
    if name == "nllb":
        from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

        codes = list(FAIRSEQ_LANGUAGE_CODES)
        return transformers.NllbTokenizer.from_pretrained(raw, extra_special_tokens=codes)
    return transformers.MBart50Tokenizer.from_pretrained(raw)


@cache
def their_tokenizer(name, path=None):
    """Set for German to English."""
    from transformers import AutoTokenizer

    codes = [tag.strip("_") for tag in LANGUAGES.get(name, ())]
    languages = dict(zip(("src_lang", "tgt_lang"), codes, strict=False))
    with warnings.catch_warnings(action="ignore"):
        return AutoTokenizer.from_pretrained(path or model_path(name), **languages)


def their_prefix(name):
    """What a user of that tokenizer puts before each source."""
    return {"t5": "translate German to English: ", "marian-multi": ">>eng<< "}.get(name, "")


def model_config(name, **dataset):
    """The sample's phrases, as the docs say to build them for that model."""
    keys = {"tokenizer": {"type": "pretrained", "path": model_path(name)}}
    if name in LANGUAGES:
        keys["lang_names"] = dict(zip(("de", "en"), LANGUAGES[name], strict=True))
        keys |= {"source_prefix": "{source_lang}", "target_prefix": "{target_lang}"}
    elif name == "marian-multi":
        keys |= {"lang_names": {"en": ">>eng<<"}, "source_prefix": "{target_lang}"}
    elif name == "marian-separate":  # a piece that its vocab.json lacks is a common one
        keys["filter"] = {"max_unknown_share": 1}
    elif name == "t5":
        keys["source_prefix"] = {"text": their_prefix(name)}
    return phrases(**keys | dataset)


def without_comparing():
    """To ask `transformers` about a tokenizer takes seconds, where its answer is not kept yet."""
    return patch.object(engines, "transformers_version", lambda: None)


@cache
def built(name):
    with without_comparing():
        return loaders.load(build_in(Path(_HOME.name, f"{name}-built"), model_config(name)) / "mt")
