"""Doubts that the counts of all rows raise."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from corpusmill.arrays import lengths
from corpusmill.cleaning.verdicts import MALFORMED
from corpusmill.formatting import counted, percent
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.models import TRAIN
from corpusmill.readers.labels import digits_for_names
from corpusmill.rules.overlap import EVAL_OVERLAP, OVERLAP_CURE, Overlap
from corpusmill.rules.reasons import cure_for
from corpusmill.shards.numbering import NAMED_MATCHES
from corpusmill.shards.text import cause_column, field_column
from corpusmill.shards.verdicts import VERDICTS
from loaders.format.schema import TARGET, TEXT

DROPPED_SHARE, LEAST_DROPPED, LEAST_DROPPED_BYTES = 0.3, 20, 100_000
WEIGHED_SHARDS = 64  # of more, the bytes are estimated
LABEL_SHARE, ROWS_PER_LABEL = 0.05, 10

_STOCK_QUESTION = (
    "Where that is a stock phrase, and the task is in other messages, keep them with `clean: "
    "{drop_eval_overlap: false}`."
)


def dropped_rows(rows: InspectedRows) -> Iterator[Doubt]:
    account, conditions = rows.account, rows.recipe.conditions(rows.group.corpus)
    sizes = _bytes_by_reason(rows)
    much = max(LEAST_DROPPED_BYTES, DROPPED_SHARE * sizes.total())
    for reason, count in account.dropped.items():
        # `top` is a share that was asked for, and one language's blank lines only part its text.
        is_meant = reason in conditions and conditions[reason].top is not None
        is_meant |= reason == "empty" and not rows.recipe.dataset.row_kind.is_pair
        is_many = count >= max(LEAST_DROPPED, DROPPED_SHARE * account.read)
        is_much = sizes[reason] >= much
        if not (((is_many or is_much) and not is_meant) or reason == MALFORMED):
            continue
        shares = percent(count / account.read)
        if is_much:
            shares += f", with {percent(sizes[reason] / sizes.total())} of its bytes"
        shard = int(np.argmax([of_shard.dropped.get(reason, 0) for of_shard in rows.accounts]))
        verdicts = VERDICTS.read(rows.shards[shard].files.filtered).verdicts
        row = int(np.argmax(verdicts.codes == verdicts.reasons.index(reason)))
        side = 0
        if reason == MALFORMED:
            table = rows.shards[shard].files.text.read()
            causes = [
                table[cause_column(name)][row].as_py()
                for name in rows.shards[shard].files.text.columns
            ]
            side = next(number for number, cause in enumerate(causes) if cause)
        yield Doubt(
            (reason, rows.group.corpus, *sorted(rows.group.langs)),
            f"{count:,} of {account.read:,} rows of {rows.title} ({shares}) "
            f"are dropped as {reason}, such as the one at {rows.place(shard, row, side)}. "
            f"`corpusmill dropped` lists them. If they are wanted, {cure_for(reason)}.",
        )
    for key, size in account.edited_bytes.items():
        if size >= much:
            yield Doubt(
                (key, rows.group.corpus, *sorted(rows.group.langs)),
                f"edit.{key} changes the size of {rows.title} by {percent(size / sizes.total())}. "
                f"`corpusmill preview` shows how. If that text is wanted, {cure_for(key)}.",
            )


def _bytes_by_reason(rows: InspectedRows) -> Counter[str]:
    """Return the bytes of the rows as they were read, by their verdict."""
    sizes = Counter[str]()
    if not (rows.account.dropped or rows.account.edited_bytes):
        return sizes
    weighed = rows.shards[:: math.ceil(len(rows.shards) / WEIGHED_SHARDS)]
    for shard in weighed:
        verdicts = VERDICTS.read(shard.files.filtered).verdicts
        for block, columns in shard.files.text.blocks():
            row_bytes = np.sum(list(map(lengths, columns)), 0)
            found = np.bincount(verdicts.codes[block], row_bytes, len(verdicts.reasons))
            sizes.update(dict(zip(verdicts.reasons, found.astype(int).tolist(), strict=True)))
    return Counter({why: size * len(rows.shards) // len(weighed) for why, size in sizes.items()})


def labels_as_overlap(rows: InspectedRows) -> Iterator[Doubt]:
    """Refuse where a few evaluation rows match much of train, as one side's labels would."""
    dataset, account = rows.recipe.dataset, rows.account
    count = account.dropped.get(EVAL_OVERLAP, 0)
    kind, rule = dataset.row_kind, dataset.rule(Overlap)
    if (
        kind.roles == (TEXT,)
        or (rule and rule.overlap.side)
        or count < max(LEAST_DROPPED, LABEL_SHARE * account.read)
    ):
        return
    matched, examples = set[tuple[int, ...]](), list[tuple[int, int]]()
    for number, shard in enumerate(rows.filtered()):
        named = NAMED_MATCHES.read(rows.shards[number].files.filtered)
        if (is_overlap := shard.verdicts.dropped_as(EVAL_OVERLAP)[named.rows]).any():
            places = np.column_stack(list(vars(named.matched).values()))[is_overlap]
            matched.update(map(tuple, np.unique(places, axis=0).tolist()))
            examples.append((number, int(named.rows[is_overlap][0])))
    if count >= ROWS_PER_LABEL * len(matched):
        shared, side, cure = (
            ("a side", kind.roles.index(TARGET), OVERLAP_CURE)
            if kind.is_pair
            else ("a question", 0, _STOCK_QUESTION)
        )
        yield Doubt(
            ("labels as overlap", rows.group.corpus),
            f"{count:,} of {account.read:,} rows of {rows.title} share {shared} with just "
            f"{counted(len(matched), 'evaluation row')}, such as the one at "
            f"{rows.place(*examples[0], side=side)}. {cure} To drop these rows, name "
            "`side: both`.",
            is_refusal=True,
        )


def class_labels(rows: InspectedRows) -> Iterator[Doubt]:
    source = rows.recipe.inputs[rows.group.corpus][rows.shards[0].files.first_file]
    for lang, place, name in digits_for_names(rows.corpus, source, rows.group.langs):
        yield Doubt(
            ("labels", rows.group.corpus, lang),
            f"the column {place!r} of {rows.title} is a ClassLabel, so its {rows.account.read:,} "
            f"rows are digits, such as '0' for {name!r}. To get the names, take it out of "
            f"`columns` and make it a field: `fields: {{class: {place}}}`.",
        )


def empty_fields(every: list[InspectedRows]) -> Iterator[Doubt]:
    """Name each field that no row of a corpus has, as a misspelt key would cause.

    It is refused where `keep` judges by it, as every row then fails.
    """
    shards = (shard.files.text for rows in every for shard in rows.shards)
    texts, name = {(x.file, x.index): x for x in shards}.values(), every[0].group.corpus
    is_judged = any(rows.split == TRAIN for rows in every)
    conditions = every[0].recipe.conditions(name) if is_judged else {}
    for field in every[0].corpus.fields:
        if all((c := text.read()[field_column(field)]).null_count == len(c) for text in texts):
            cure = "Check where it is taken from."
            if field in conditions:
                cure += (
                    " `keep` would drop them all. To keep them unjudged, give the corpus "
                    f"`clean: {{keep: {{{field}: null}}}}`."
                )
            yield Doubt(
                ("null", name, field),
                f"corpora.{name}.fields.{field} is null in all "
                f"{sum(len(text.read()) for text in texts):,} rows. {cure}",
                is_refusal=field in conditions,
            )
