"""Each rule is a function from columns of text to a mask, bool [rows], of the rows that fail."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.cleaning import characters
from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.config.clean import Clean, Language
from corpusmill.config.quality import Quality
from loaders.format.columns import Array
from loaders.format.schema import TARGET

Columns = Sequence[pa.Array]
Rule = Callable[[Columns], Array | dict[str, Array]]  # one with several reasons has a mask for each


def judge(
    clean: Clean, texts: Mapping[str, pa.Array], langs: Sequence[str], verdicts: Verdicts
) -> None:
    """Drop each row that is still kept for the first rule that it fails. `texts` is by side."""
    for name, rule in _enabled(clean, langs, is_pair=TARGET in texts):
        if len(rows := np.flatnonzero(verdicts.kept)):
            is_all = len(rows) == len(verdicts)
            columns = [column if is_all else column.take(rows) for column in texts.values()]
            failed = rule(columns)
            for reason, mask in failed.items() if isinstance(failed, dict) else [(name, failed)]:
                verdicts.drop(reason, rows[mask])


def _enabled(clean: Clean, langs: Sequence[str], is_pair: bool) -> Iterator[tuple[str, Rule]]:
    """The rules that are on, each with its reason. Cheap ones come first."""
    yield "empty", empty
    if clean.drop_control:
        yield "control", control
    if clean.min_chars:
        yield "min_chars", partial(too_short, clean.min_chars)
    if clean.max_chars:
        yield "max_chars", partial(too_long, clean.max_chars)
    if clean.max_word_chars:
        yield "max_word_chars", partial(long_word, clean.max_word_chars)
    if clean.min_letter_share:
        yield "min_letter_share", partial(few_letters, clean.min_letter_share)
    if clean.drop_untranslated and is_pair:
        yield "untranslated", untranslated
    if clean.quality:
        from corpusmill.cleaning.quality import poor_quality

        limits = clean.quality if isinstance(clean.quality, Quality) else Quality()
        yield "quality", partial(poor_quality, limits, langs)
    if clean.language:
        from corpusmill.cleaning.language import wrong_language

        skip = clean.language.skip if isinstance(clean.language, Language) else ()
        yield "language", partial(wrong_language, [None if x in skip else x for x in langs])


def empty(columns: Columns) -> Array:
    # Booleans from a cast: building an Arrow scalar from a Python 0 would import pandas.
    return _any(
        [
            pc.or_(pc.invert(pc.binary_length(texts).cast(pa.bool_())), pc.utf8_is_space(texts))
            for texts in columns
        ]
    )


def control(columns: Columns) -> Array:
    return _any([pc.match_substring_regex(texts, characters.CONTROL) for texts in columns])


def too_short(least: int, columns: Columns) -> Array:
    return _any([pc.less(pc.utf8_length(texts), least) for texts in columns])


def too_long(most: int, columns: Columns) -> Array:
    return _any([pc.greater(pc.utf8_length(texts), most) for texts in columns])


def long_word(most: int, columns: Columns) -> Array:
    """A run in a script without spaces is many words of unknown length, so it is not measured."""
    failed = np.zeros(len(columns[0]), bool)
    breaks = f"[{characters.UNSPACED}{characters.WORD_BREAK}]+"
    for texts in columns:
        rows, runs = _longer(pc.utf8_split_whitespace(texts), most)
        within, _ = _longer(pc.split_pattern_regex(runs, breaks), most)
        failed[rows[within]] = True
    return failed


def few_letters(least: float, columns: Columns) -> Array:
    """The share is among visible characters, so it does not depend on how a script is spaced."""
    masks = []
    for texts in columns:
        visible = pc.replace_substring_regex(characters.unspaced(texts), r"\p{Cf}+", "")
        total = pc.utf8_length(visible)
        letters = pc.subtract(total, pc.count_substring_regex(visible, characters.NOT_LETTER))
        divisor = pc.max_element_wise(total, 1).cast(pa.float64())
        masks.append(pc.less(pc.divide(letters, divisor), least))
    return _any(masks)


def untranslated(columns: Columns) -> Array:
    return _any([pc.equal(*map(characters.folded, columns))])


def _longer(lists: pa.Array, most: int) -> tuple[Array, pa.Array]:
    """The strings of more than `most` characters: which list each is in, and the strings."""
    strings = pc.list_flatten(lists)
    long = pc.greater(pc.utf8_length(strings), most)
    return pc.list_parent_indices(lists).filter(long).to_numpy(), strings.filter(long)


def _any(masks: Sequence[pa.Array]) -> Array:
    """Where any side fails. A null, which is an absent source, does not."""
    failed = np.zeros(len(masks[0]), bool)
    for mask in masks:
        rows: Array = np.from_dlpack(pc.indices_nonzero(mask))  # to_numpy would import pandas
        failed[rows] = True
    return failed
