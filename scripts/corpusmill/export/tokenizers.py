"""The tokenizers travel with an export, so that its ids can be read without the artifact."""

import re
import shutil
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from corpusmill.store.record import Record
from corpusmill.tokenizers import layouts
from corpusmill.tokenizers.listing import open_listed
from loaders.dictionary import filler
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE, TOKENIZERS
from loaders.format.segments import each_segment, open_rows
from loaders.text.engines import LANGUAGE_TAG, WORDS, any_of
from loaders.tokenizer import PIECE_IDS

_SAMPLE_ROWS, _SAMPLE_LENGTH = 500, 1000  # of each split and side
_AWKWARD = "It's  a\tTest , isn't it? \u00e9 e\u0301 \ufb01\u00a0x\u00b2 \u4e2d\uff0c\u200d."
# Of a model's config, what changes no id. The rest is in the tokenizer's file, or is written anew.
_KEPT = (
    *("model_max_length", "model_input_names", "padding_side", "truncation_side"),
    *("clean_up_tokenization_spaces", "chat_template", "cls_token", "sep_token"),
    *("src_lang", "tgt_lang", "source_lang", "target_lang", "language_codes"),
)


def copy_tokenizers(record: Record, out: Path) -> None:
    for name in record.manifest.files:
        if name.startswith(f"{TOKENIZERS}/"):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(record.folder / name, out / name)  # without the read-only mode


def check_numbering(record: Record, tokenizer: Path, reader: str) -> None:
    """`reader` opens the library's own file, which knows nothing of a dictionary's ids."""
    if (tokenizer / WORDS).exists():
        return  # no library has a file for it: dict.txt alone says what its ids mean
    ids = np.load(tokenizer / PIECE_IDS, allow_pickle=False)
    if (ids == np.arange(len(ids))).all():
        return
    keys = {key.partition(".")[0] for key in record.settings()}
    cure = f"Remove `{'dictionary' if 'dictionary' in keys else 'special_ids'}`"
    if record.settings().get("tokenizer.type") == "artifact":
        cure = "Reuse the tokenizer of a dataset that has no `dictionary`"
    raise InputError(
        f"{reader} takes ids from the tokenizer's own file, but {record.title} renumbers them. "
        f"{cure}, and build again."
    )


class StoredTokenizer:
    """One of an artifact's tokenizers, in the terms of `transformers`."""

    def __init__(self, record: Record, columns: Sequence[str]) -> None:
        self._record, self.columns = record, columns
        self.tokenizer = record.tokenizer(columns[0])
        paths = {path.name: path for path in self.tokenizer.path.iterdir()}
        self.engine = open_listed({name: path.read_bytes() for name, path in paths.items()})
        self._stated = layouts.stated(paths)
        self.class_name = layouts.stated_class(self._stated)
        self.tokens = self.tokenizer.dictionary.tokens
        self.pieces = len(self.engine.pieces())  # the ids from here on are tags and fillers
        self.symbols = {symbol.replace(" ", "▁") for symbol in self.engine.settings.symbols}
        self.special = {id: self.tokens[id] for id in sorted(self.tokenizer.special_ids)}
        in_model = (id for id in self.special if id < self.pieces)
        self.languages = [id for id in in_model if LANGUAGE_TAG.fullmatch(self.tokens[id])]
        path = record.folder / CHAT_TEMPLATE
        self.template = path.read_bytes().decode("utf-8-sig") if path.is_file() else None

    def config(self) -> dict[str, Any]:
        """Its tokenizer_config.json, but for the class."""
        config = {key: self._stated[key] for key in _KEPT if self._stated.get(key) is not None}
        config |= dict(self._roles())
        if self.template:
            config.pop("chat_template", None)
        named = [value for key, value in config.items() if key.endswith("_token")]
        others = [x for id, x in self.special.items() if x not in named and x != filler(id)]
        config["additional_special_tokens"] = others
        # As ours do, unless text has to spell a tag, a template's markers or a special token.
        is_bare = self.engine.settings.library == "sentencepiece"
        groups = self._record.manifest.groups
        tags = {tag for group in groups for prefix in group.prefixes for tag in prefix}
        spelled = others if is_bare else tags.intersection(others)
        is_spelled = spelled or self.template or self.engine.special_symbols
        if (is_bare or self._stated.get("split_special_tokens")) and not is_spelled:
            config["split_special_tokens"] = True
        return config

    def _roles(self) -> Iterator[tuple[str, Any]]:
        ids = self.tokenizer.dictionary.special_ids.by_role() | {"pad": self.tokenizer.pad_id}
        settings = self._record.settings()
        for role, id in ids.items():
            key = f"{role}_token"
            stated = self._stated.get(key, self.tokens[id])
            # We may have guessed a role that the model says it lacks.
            is_guess = role not in ("pad", "eos") and f"special_ids.{role}" not in settings
            is_stated = (stated is None and is_guess) or key in (self.template or "")
            yield key, stated if is_stated else self.tokens[id]

    @cached_property
    def keeps_text(self) -> bool:
        """Whether decoding gives a text back, with its case, its spacing and its characters."""
        settings = self.engine.settings
        text = _AWKWARD + "".join(f" a{symbol}a {symbol} a" for symbol in settings.symbols)
        if settings.normalize:  # which was asked for, and so is no loss
            text = unicodedata.normalize(settings.normalize, text)
        (pieces,) = self.engine.encode([text], "xx")
        return self.engine.decode(list(pieces)) == text

    @cached_property
    def sample(self) -> list[str]:
        """Some of the artifact's text, but none that spells a special token."""
        texts = [f"a{symbol}a {symbol} a" for symbol in self.engine.settings.symbols]
        for split in self._record.manifest.splits:
            texts += self._texts(split)
        special = re.compile(any_of(list(self.special.values())))
        return [text for text in texts if text and not special.search(text)]

    def _texts(self, split: str) -> Iterator[str]:
        rows = open_rows(self._record.folder, self._record.manifest, split)
        if not len(rows):
            return
        segment = next(iter(each_segment(rows)))
        chosen = np.arange(0, len(segment), 1 + len(segment) // _SAMPLE_ROWS)
        for side in self.columns:
            is_kept = side in segment.text
            values, starts, lengths = (segment.text if is_kept else segment.ids)[side].gather(
                chosen
            )
            for start, length in zip(starts, lengths.clip(0, _SAMPLE_LENGTH), strict=True):
                row = values[start : start + length]
                yield (
                    row.tobytes().decode(errors="ignore") if is_kept else self.tokenizer.decode(row)
                )
