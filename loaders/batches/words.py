"""Where words start in a row of ids, by the marks on the vocabulary's pieces."""

import json
from dataclasses import dataclass

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.engines import TOKENIZER_JSON, Settings
from loaders.tokenizer import Tokenizer

_SPACES = "▁", " ", "\n", "\t", "<0x0A>"
_SPACE_BYTES = "Ġ", "Ċ", "ĉ"  # as byte-level vocabularies spell them


@dataclass(frozen=True, eq=False)
class WordMarks:
    """Two neighbours are of one word if the first may be continued and the second may continue."""

    is_open: Array  # bool [vocabulary]
    continues: Array  # bool [vocabulary]

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "WordMarks":
        is_open, continues = _marks(tokenizer)
        is_text = np.ones(len(tokenizer), bool)
        is_text[list(tokenizer.special_ids)] = False
        return cls(is_text & is_open, is_text & continues)

    def firsts(self, ids: Array, row_starts: Array) -> Array:
        """Return, for each place of rows that lie end to end, the place where its word starts."""
        places = np.arange(len(ids))
        places[1:][self.is_open.take(ids[:-1]) & self.continues.take(ids[1:])] = 0
        places[row_starts] = row_starts
        return np.maximum.accumulate(places)


def _marks(tokenizer: Tokenizer) -> tuple[list[bool] | bool, list[bool] | bool]:
    library = Settings.read(tokenizer.path).library
    if library == "words":
        return False, False
    tokens, spaces = tokenizer.dictionary.tokens, tuple[str, ...](_SPACES)
    if library == "tokenizers":
        document = json.loads((tokenizer.path / TOKENIZER_JSON).read_bytes())
        if prefix := document["model"].get("continuing_subword_prefix"):
            return True, [token.startswith(prefix) for token in tokens]
        if suffix := document["model"].get("end_of_word_suffix"):
            return [not token.endswith(suffix) for token in tokens], True
        if document["model"]["type"] == "WordLevel":
            return False, False
        if '"ByteLevel"' in json.dumps([document["pre_tokenizer"], document["decoder"]]):
            spaces = _SPACE_BYTES
    continues = [not token.startswith(spaces) for token in tokens]
    if all(continues):
        raise InputError(
            "whole_words needs a tokenizer whose pieces show where a word starts, as ▁, Ġ and ## "
            "do, and this one's do not. Leave whole_words out."
        )
    # A space that is a piece of its own belongs to the word after it.
    return [token == spaces[0] or not token.endswith(spaces) for token in tokens], continues
