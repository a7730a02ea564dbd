"""Doubts that a sample of the kept rows raises, by their text after the hook."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, literal, to_numpy
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from loaders.format.columns import Array
from loaders.text.engines import any_of

SAMPLED_SHARDS, SAMPLED_BYTES = 4, 2**18  # so much from the start of each
MARKUP_SHARE, QUOTED_SHARE, SPECIAL_SHARE = 0.02, 0.9, 0.001
FRAMED_SHARE = 0.5  # where more rows have special tokens or markup, these are no passing mention

_BY_HOOK = "If it is not meant as text, take the text out of it with `preprocess`."
# The first that fits names the cure. All are for RE2.
_MARKUP = (
    (
        r"(?i)^\s*<(seg id=|(src|ref|tst)set |doc .*docid=|(talkid|url|keywords)>.*</\w+>$)",
        "the markup of WMT or IWSLT",
        "Read such files with `format: wmt`.",
    ),
    (r"^\s*<tuv?[ >]", "TMX", "Read such files with `format: tmx`."),
    (r'^\s*\{\s*"[^"]*"\s*:.*\}\s*$', "JSON", "Read such files with `format: jsonl`."),
    (
        r"(?s)^\s*<(\?xml|!(?i:doctype)|[a-zA-Z][\w:-]*(\s+[\w:-]+=.*>\s*$|>.*</(\w\w+|[pab])>\s*$))",
        "markup",
        _BY_HOOK,
    ),
)
# Cells as a CSV quotes them. Speech, as in "Yes," he said. "Go.", is none.
_QUOTED_CELLS = r'^"([^"]|""|"[,;\t]")*"$'
# What other tools and chat templates use, whether or not the tokenizer knows it.
_MARKERS = r"<\|[\w-]+\|>|\[/?INST\]|<(?:start|end)_of_turn>|<unk>"


@dataclass(frozen=True)
class Sample:
    """Some kept rows of one column, from the start of a few shards."""

    rows: InspectedRows
    side: int
    texts: pa.Array
    places: Array  # int64 [texts, 2]: shard and row

    @classmethod
    def of(cls, rows: InspectedRows, shards: Sequence[TextShard], side: int) -> "Sample":
        """`shards` has the column for each of the shards of `rows`."""
        texts, places = [pa.array([], pa.large_string())], [np.empty((0, 2), np.int64)]
        numbers = np.linspace(0, len(rows.shards) - 1, SAMPLED_SHARDS).round().astype(int)
        for shard in np.unique(numbers).tolist():
            for block, (column,) in shards[shard].blocks():
                sizes = lengths(column)
                is_early = sizes.cumsum() - sizes < SAMPLED_BYTES
                taken = np.flatnonzero(is_early & (sizes > 0) & rows.kept(shard)[block])
                texts.append(column.take(taken))
                places.append(np.column_stack([np.full(len(taken), shard), taken]))
                break
        return cls(rows, side, pa.concat_arrays(texts), np.concatenate(places))

    def matching(self, pattern: str, least_share: float) -> Array:
        """The numbers of the texts that match, or none if they are too few."""
        found = np.flatnonzero(to_numpy(pc.match_substring_regex(self.texts, pattern)))
        return found if len(found) >= least_share * len(self.texts) else found[:0]

    def doubt(self, kind: str, found: Array, fault: str, cure: str, refuse: bool = False) -> Doubt:
        rows, text = self.rows, self.texts[int(found[0])].as_py()
        shard, row = self.places[found[0]].tolist()
        example = rows.example(shard, row, self.side, text)
        return Doubt(
            (kind, rows.group.corpus),
            f"{len(found):,} of {len(self.texts):,} sampled {rows.group.langs[self.side]} rows of "
            f"{rows.title} {fault}, as in {example}. {cure}",
            refuse,
        )


def markup(sample: Sample) -> Iterator[Doubt]:
    # The other formats have parsed their own markup, and so what is left is the text.
    is_parsed = sample.rows.corpus.parses_markup
    for pattern, name, cure in _MARKUP[-1:] if is_parsed else _MARKUP:
        if len(found := sample.matching(pattern, MARKUP_SHARE)):
            is_cell = name == "JSON" and sample.rows.corpus.has_cells
            is_misread = cure != _BY_HOOK and _is_most_of_a_lines_file(sample, found)
            advice = _BY_HOOK if is_cell else cure
            if is_misread:
                advice += f" {_as_they_stand(sample)}"
            yield sample.doubt("markup", found, f"look like {name}", advice, is_misread)
            return


def quotes(sample: Sample) -> Iterator[Doubt]:
    if sample.rows.corpus.settles_quotes:
        return
    if len(found := sample.matching(_QUOTED_CELLS, QUOTED_SHARE)) > 1:
        cure = "If they are not text, remove them with `preprocess`."
        if is_misread := _is_most_of_a_lines_file(sample, found):
            cure = (
                "In place of `lang`, use `format: csv` with "
                f"`columns: {{{sample.rows.group.langs[sample.side]}: 0}}`, or with the position "
                f"of the cell that has the text. {_as_they_stand(sample)}"
            )
        yield sample.doubt("quotes", found, "are all in quotes", cure, is_misread)


def _is_most_of_a_lines_file(sample: Sample, found: Array) -> bool:
    """Tell whether the rows suggest another format, and no hook can have made them so."""
    rows = sample.rows
    is_as_read = rows.corpus.takes_any_line and rows.prepared[0] == rows.shards[0].files.text
    return is_as_read and len(found) > max(1, FRAMED_SHARE * len(sample.texts))


def _as_they_stand(sample: Sample) -> str:
    columns = f"{{{sample.rows.group.langs[sample.side]}: 0}}"
    return (
        f"To learn the lines as they stand, use `format: tsv, columns: {columns}, quoted: false`."
    )


def special_tokens(sample: Sample, tokenizer: TokenizerFile) -> Iterator[Doubt]:
    """Refuse rows that are framed with the tokenizer's special tokens, and warn of a few."""
    if symbols := sorted(tokenizer.symbols, key=len, reverse=True):
        bare = pc.replace_substring_regex(sample.texts, "|".join(map(literal, symbols)), " ")
    else:
        bare = sample.texts
    known, searched = list(tokenizer.special), replace(sample, texts=bare)
    found = searched.matching("|".join(map(literal, known)), 0)
    is_framed = len(found) > max(1, FRAMED_SHARE * len(bare))
    markers = [] if is_framed else [_MARKERS]
    found = searched.matching("|".join([*map(literal, known), *markers]), SPECIAL_SHARE)
    if not len(found):
        return
    spelling = re.compile("|".join([any_of(known), *markers]))
    tokens = list(dict.fromkeys(spelling.findall("\n".join(bare.take(found).to_pylist()))))
    cure = "If it is not text, remove it with `preprocess`."
    if sample.rows.tokenizer(sample.side).type == "artifact":
        cure += " For its id, list it under `symbols` in the dataset that made the tokenizer."
    elif nameable := [token for token in tokens if tokenizer.special.get(token, True)]:
        setting = json.dumps([*tokenizer.symbols, *nameable], ensure_ascii=False)
        cure = f"If the token is meant, set `symbols: {setting}`. Else remove it with `preprocess`."
    yield sample.doubt(
        "special",
        found,
        f"spell a special token, such as {tokens[0]!r}",
        f"Here that stays text, and does not get the token's id. {cure}",
        refuse=is_framed,
    )
