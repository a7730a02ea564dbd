"""Check the ids that a corpus gives against the dataset's vocabulary, and take off BOS and EOS."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_lists
from corpusmill.keys import Output, Unkeyed
from corpusmill.readers.base import dictionary_role
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.spelt_ids import parsed
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard, write_prepared
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.shards.unpacked import unpacked
from corpusmill.shards.verdicts import VERDICTS
from loaders.dictionary import FAIRSEQ_TOKENS, Dictionary
from loaders.errors import InputError
from loaders.format.columns import Ragged, narrowest
from loaders.tokenizer import Tokenizer

_SAME_TOKENIZER = "Give the dataset the tokenizer and the dictionary that made these ids"


class TakeIdsTask(Task):
    text: TextShard  # one column, as read
    dictionary: Output
    has_eos: bool
    origin: Unkeyed[TextOrigin]

    rule = "binarize"
    cost = Cost(200, 4)

    def run(self, output: Path, threads: int) -> None:
        about = TokenizerFile.read(self.dictionary)
        dtype = narrowest(about.size - 1)
        with unpacked(self.dictionary, output) as tokenizer:
            self._check_dictionaries(tokenizer)
            bos = tokenizer.bos_id
            if bos is not None and about.symbols and tokenizer.dictionary[bos] in about.symbols:
                bos = None  # the text places it, and so no loader would put it back

        def blocks() -> Iterator[pa.Array]:
            for numbers, (texts,) in self.text.blocks():
                self._check(rows := parsed(texts), numbers.start, about.size, tokenizer.eos_id)
                rows = _bare(rows, bos, self.has_eos)
                yield to_lists(Ragged(rows.values.astype(dtype), rows.offsets))

        IdsFile.write(output, dtype, blocks(), about.unknown)

    def _check(self, rows: Ragged, first_row: int, size: int, eos: int) -> None:
        if len(beyond := np.flatnonzero((rows.values < 0) | (rows.values >= size))):
            row = first_row + int(rows.offsets.searchsorted(beyond[0], "right")) - 1
            raise InputError(
                f"{self.origin.of_row(self.text, row)}: the id {rows.values[beyond[0]]} is beyond "
                f"the vocabulary, whose ids run from 0 to {size - 1}. {_SAME_TOKENIZER}."
            )
        filled = np.flatnonzero(np.diff(rows.offsets))
        lasts = rows.values[rows.offsets[filled + 1] - 1]
        if self.has_eos and len(wrong := np.flatnonzero(lasts != eos)):
            raise InputError(
                f"{self.origin.of_row(self.text, first_row + int(filled[wrong[0]]))}: it ends in "
                f"the id {lasts[wrong[0]]}, and the tokenizer's EOS is {eos}. {_SAME_TOKENIZER}, "
                "and name their EOS with `special_ids: {eos: ...}`. If they were written without "
                "one, give the corpus `has_eos: false`."
            )

    def _check_dictionaries(self, tokenizer: Tokenizer) -> None:
        """Refuse a vocabulary that gives the ids other tokens than the dictionary beside them."""
        role = dictionary_role(self.text.columns[0])
        files = {
            x.files[role].blake3: x.files[role] for x in self.origin.sources if role in x.files
        }
        for file in files.values():
            theirs, ours = Dictionary.load(file.checked()).tokens, tokenizer.dictionary.tokens
            if sum(map(str.isdigit, theirs)) > len(theirs) / 2:
                continue  # as RoBERTa's, it lists GPT-2's ids in place of tokens
            for id in range(len(FAIRSEQ_TOKENS), min(len(theirs), len(ours))):
                if theirs[id] != ours[id] and not _is_spelt_otherwise(theirs[id], ours[id]):
                    raise InputError(
                        f"{file.shown_name} gives the id {id} to {theirs[id]!r}, but the dataset's "
                        f"vocabulary gives it to {ours[id]!r}. Name that file under `dictionary`. "
                        "With a dictionary for each side, a dataset can have only one direction."
                    )


class DecodeIdsTask(Task):
    """It gives the rows whose text an artifact stores, such as an evaluation split's, that text."""

    ids: dict[str, Output]  # by side
    dictionaries: dict[str, Output]  # by side
    held_out: Output | None  # if there are such verdicts, only the rows that leave train get text

    rule = "binarize"
    cost = Cost(5, 4)

    def run(self, output: Path, threads: int) -> None:
        columns = []
        for side, file in self.ids.items():
            rows = IdsFile.read(file).rows
            is_wanted = np.ones(len(rows), bool)
            if self.held_out:
                is_wanted = VERDICTS.read(self.held_out).destination > 0
            texts = np.full(len(rows), "", object)
            with unpacked(self.dictionaries[side], output) as tokenizer:
                texts[is_wanted] = [
                    tokenizer.decode(row.values.to_numpy()) for row in rows.filter(is_wanted)
                ]
            columns.append(pa.array(texts, pa.large_string()))
        no_reasons = pa.nulls(len(columns[0]), pa.large_string())
        write_prepared(output, self.ids, [[*columns, no_reasons]])


def _bare(rows: Ragged, bos: int | None, has_eos: bool) -> Ragged:
    """Return the rows as an artifact stores them: a loader puts BOS and EOS around each."""
    starts, lengths = rows.offsets[:-1], np.diff(rows.offsets)
    is_kept = np.ones(len(rows.values), bool)
    if has_eos:
        is_kept[rows.offsets[1:][lengths > 0] - 1] = False
        lengths = np.maximum(lengths - 1, 0)
    filled = np.flatnonzero(lengths)
    with_bos = filled[rows.values[starts[filled]] == bos]
    is_kept[starts[with_bos]] = False
    lengths[with_bos] -= 1
    return Ragged.from_lengths(rows.values[is_kept], lengths)


def _is_spelt_otherwise(theirs: str, ours: str) -> bool:
    """A filler's name is arbitrary, and a dict.txt has escapes for line breaks."""
    return theirs.startswith("madeupword") or "\n" in ours or "\r" in ours
