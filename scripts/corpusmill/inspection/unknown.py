"""Text that the tokenizer does not cover, and that is therefore lost."""

from collections.abc import Iterator

import numpy as np

from corpusmill.arrays import to_ragged
from corpusmill.formatting import percent
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.models import TRAIN
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.tokenizer import TokenizerFile
from loaders.tokenizer import Tokenizer

UNKNOWN_SHARE, UNKNOWN_SHARE_OF_WORDS = 0.02, 0.2


def unknown_tokens(rows: InspectedRows, number: int, tokenizer: TokenizerFile) -> Iterator[Doubt]:
    """Judge one side. Words and dictionaries leave rare tokens out by design, so only warn."""
    side, lang = rows.recipe.dataset.columns[number], rows.group.langs[number]
    unknown, tokens = rows.account.unknown[side], rows.account.tokens[side]
    share = unknown / max(tokens, 1)
    if share <= (UNKNOWN_SHARE_OF_WORDS if tokenizer.is_words else UNKNOWN_SHARE):
        return
    if tokenizer.is_words and rows.split != TRAIN and _has_train(rows):
        return  # words that train lacks are to be expected in the other splits
    is_by_design = tokenizer.is_words or tokenizer.is_renumbered
    cure = "Choose a tokenizer that covers this text"
    if is_by_design:
        cure = "Lower `min_count`, or choose a tokenizer and dictionary that cover this text"
    shard = int(np.argmax([account.unknown[side] for account in rows.accounts]))
    example = rows.example(shard, _row_with_unknown(rows, shard, side), number)
    yield Doubt(
        ("unknown", rows.group.corpus, lang),
        f"{unknown:,} of {tokens:,} {lang} tokens of {rows.title} ({percent(share)}) are unknown, "
        f"as in {example}. {cure}: one of `type: bytelevel` covers any. To accept the loss, set "
        "`filter: {max_unknown_share: 1}`; a lower share also drops the train rows above it.",
        is_refusal=not is_by_design,
    )


def unknown_separator(mark: str, tokenizer: Tokenizer, lang: str) -> Iterator[Doubt]:
    """A vocabulary is made before rows get their context, so it may lack what parts them."""
    if tokenizer.unk_id in tokenizer.encode(mark, lang):
        yield Doubt(
            ("separator",),
            f"the vocabulary lacks {mark!r} of context.separator, so every row with context would "
            "have an unknown id. List it under the dataset's `symbols`, or use another separator.",
            is_refusal=True,
        )


def _has_train(rows: InspectedRows) -> bool:
    return any(TRAIN in rows.recipe.corpora[name].splits for name in rows.recipe.dataset.corpora)


def _row_with_unknown(rows: InspectedRows, shard: int, side: str) -> int:
    """The kept row with the most, in the first block that has one."""
    ids, kept, start = IdsFile.read(rows.shards[shard].files.ids[0][side]), rows.kept(shard), 0
    for block in map(to_ragged, ids.rows.chunks):
        counts = np.diff(np.flatnonzero(block.values == ids.unknown.id).searchsorted(block.offsets))
        if (counts := counts * kept[start : start + len(counts)]).any():
            return start + int(counts.argmax())
        start += len(counts)
    return int(kept.argmax())  # it is a tag that is unknown
