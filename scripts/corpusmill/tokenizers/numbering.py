"""From an engine's pieces to the ids that are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from corpusmill.tokenizers.config import SpecialIdsConfig
from corpusmill.tokenizers.listing import special_tokens
from corpusmill.tokenizers.roles import SPELLINGS, assigned, check_range, owners, place
from loaders.dictionary import FAIRSEQ_IDS, FAIRSEQ_TOKENS, Dictionary, filler
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.engines import Engine, SentencePiece


@dataclass
class Numbered:
    dictionary: Dictionary
    piece_ids: Array  # int64 [pieces]: each piece's id in the dictionary
    control_ids: set[int]  # the ids that stand for no text
    new_symbols: Sequence[str] = ()  # those that a given dictionary or pretrained model lacked

    def add_tags(self, tags: Sequence[str]) -> None:
        """A tag is left out of decoded text, unless text can produce it too."""
        from_text = set(self.piece_ids.tolist())
        self.control_ids |= {self.dictionary.add(tag) for tag in tags} - from_text

    def fit_tags(self, tags: Sequence[str]) -> None:
        """Give each missing tag the id of a filler, so that the size stays a trained model's."""
        fillers = [id for id in sorted(self.control_ids) if self.dictionary[id] == filler(id)]
        for tag in (tag for tag in tags if tag not in self.dictionary):
            if not fillers:
                raise InputError(
                    f"that artifact has no id for the tag {tag!r}, and no filler left to give it. "
                    "Use its own tags, or build it with `dictionary: {pad_to: ...}`."
                )
            self.dictionary[fillers.pop(0)] = tag

    def pad_to(self, size: int) -> None:
        self.control_ids |= set(range(len(self.dictionary), size))
        self.dictionary.pad_to(size)


def own_ids(engine: Engine, counts: Array) -> Numbered:
    """No `dictionary`: the ids are the tokenizer's."""
    dictionary = Dictionary(engine.pieces(), counts.tolist(), engine.settings.special_ids)
    used = set(np.flatnonzero(counts).tolist()) - {dictionary.special_ids.unk}
    used -= set(engine.special_symbols.values())
    if engine.settings.library == "tokenizers":  # a chat template writes special tokens too
        used -= special_tokens(engine).keys()
    _check_roles(dictionary, used)
    return _numbered(dictionary, np.arange(len(dictionary)), engine.control_ids())


def by_count(engine: Engine, counts: Array, min_count: int, config: SpecialIdsConfig) -> Numbered:
    """As fairseq does: by falling count, and equal counts by code point."""
    pieces, control, symbols = engine.pieces(), engine.control_ids(), _symbols(engine)
    has_mask = engine.settings.special_ids.mask is not None
    roles = assigned(replace(FAIRSEQ_IDS, mask=4 if has_mask else None), config)
    found = [id for id in np.flatnonzero(counts >= min_count).tolist() if id not in control]
    found.sort(key=lambda id: (-counts[id], pieces[id]))
    # The first four ids are never words, whichever roles they have: dict.txt starts after them.
    fixed = dict(enumerate(FAIRSEQ_TOKENS))
    fixed |= {id: SPELLINGS[role] for id, role in owners(roles).items()}
    tokens = place(fixed, dict.fromkeys([*(pieces[id] for id in found), *symbols]))
    numbered = _matched(engine, Dictionary(tokens, None, roles), set(fixed))
    totals = np.bincount(numbered.piece_ids, counts, len(tokens)).astype(np.int64)
    totals[list(fixed)] = 0
    numbered.dictionary.counts = totals.tolist()
    return numbered


def from_file(engine: Engine, dictionary: Dictionary, config: SpecialIdsConfig) -> Numbered:
    """The file's ids, with what it lacks appended."""
    special = set(dictionary.special_ids.by_role().values())
    roles = assigned(dictionary.special_ids, config)
    new = [symbol for symbol in _symbols(engine) if symbol not in dictionary]
    for symbol in new:
        dictionary.add(symbol)
    if roles.mask is None and (mask := engine.settings.special_ids.mask) is not None:
        roles = replace(roles, mask=dictionary.add(engine.pieces()[mask]))
    check_range(roles, len(dictionary))
    dictionary.special_ids = roles
    control = engine.control_ids()
    text = {piece for id, piece in enumerate(engine.pieces()) if id not in control}
    _check_roles(dictionary, {id for id, t in enumerate(dictionary.tokens) if t in text} - special)
    numbered = _matched(engine, dictionary, special | set(roles.by_role().values()))
    return replace(numbered, new_symbols=new)


def _check_roles(dictionary: Dictionary, text_ids: set[int]) -> None:
    for role, id in dictionary.special_ids.by_role().items():
        if id in text_ids:
            raise InputError(
                f"special_ids.{role} is {id}, but that is the id of the text {dictionary[id]!r}. "
                "Give it an id that no text has, such as another role's."
            )


def _symbols(engine: Engine) -> list[str]:
    """Those that are no special token, as the engine spells them."""
    space = "▁" if isinstance(engine, SentencePiece) else " "
    symbols = (x for x in engine.settings.symbols if x not in engine.special_symbols)
    return [symbol.replace(" ", space) for symbol in symbols]


def _matched(engine: Engine, dictionary: Dictionary, special: set[int]) -> Numbered:
    """Pieces find their ids by spelling. One that only spells a special token is not it."""
    ids = {token: id for id, token in enumerate(dictionary.tokens) if id not in special}
    unk = dictionary.special_ids.unk
    piece_ids = np.array([ids.get(piece, -1 if unk is None else unk) for piece in engine.pieces()])
    roles, own = dictionary.special_ids.by_role(), engine.settings.special_ids
    for piece, role in owners(own).items():
        piece_ids[piece] = roles.get(role, roles["eos"])
    if (piece_ids < 0).any():
        raise InputError(
            "The dictionary lacks some of the tokenizer's pieces, and has no unknown id for them. "
            "Set `special_ids: {unk: ...}`."
        )
    return _numbered(dictionary, piece_ids, special | set(piece_ids[list(engine.control_ids())]))


def _numbered(dictionary: Dictionary, piece_ids: Array, control: set[int]) -> Numbered:
    roles = dictionary.special_ids
    # An unknown word shows in decoded text, unless its id also ends or pads a row.
    shown = {roles.unk} - {roles.pad, roles.bos, roles.eos}
    return Numbered(dictionary, piece_ids, {int(id) for id in control if id not in shown})
