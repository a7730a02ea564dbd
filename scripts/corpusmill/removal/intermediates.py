"""The files of a work folder that hold a blocked row: as text, as ids, or as counted words."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.config.corpora import REJECTED_COLUMN
from corpusmill.files import names_in
from corpusmill.matching.blocklist import BlockList
from corpusmill.planning.plan import LOGS
from corpusmill.shards.arrow import read_table
from corpusmill.shards.receipts import Receipt, receipt_path
from loaders.format.columns import Array

# Snakemake's rules, by what their outputs have of a row. All others have only numbers and hashes.
_TEXT = "concatenate", "preprocess"
_ROWS = *_TEXT, "tokenize", "binarize"
_SOME_TEXT = "annotate", "fit"  # a few of their stages pass on text, and are known by that
_WORDS = "count", "train_tokenizer", "build_dictionary", "inspect"
_CONVERSATION = '{"messages": [{"role": '


@dataclass(frozen=True)
class Intermediates:
    work: Path
    holding: list[str]  # outputs. Each comes before those that it was made from
    unsearched: list[str]  # half-written, damaged, or of a text that is gone

    @classmethod
    def of(cls, work: Path, block_list: BlockList) -> "Intermediates":
        """Text is searched. Any other output holds a row if it was made from one that does."""
        names = {rule: sorted(names_in(work / rule)) for rule in (*_ROWS, *_SOME_TEXT, *_WORDS)}
        outputs = [f"{rule}/{name}" for rule in names for name in names[rule]]
        receipts = {output: Receipt.read(work, output) for output in outputs}
        inputs = {output: x.inputs for output, x in receipts.items() if x and x.inputs is not None}
        holding, unsearched = dict[str, None](), list[str]()
        for output in outputs:
            if _rule(output) in (*_TEXT, *_SOME_TEXT):
                try:
                    if _has_blocked_text(work / output, block_list):
                        holding[output] = None
                except (pa.ArrowException, OSError, ValueError):
                    if _rule(output) in _TEXT:
                        unsearched.append(output)
            elif output not in inputs or any(
                _rule(x) in _ROWS and x not in receipts for x in inputs[output]
            ):
                unsearched.append(output)
        # What an edit or the hook made a blocked text of is the same row.
        read = (x for output in holding for x in inputs.get(output, ()) if _rule(x) in _TEXT)
        holding = dict.fromkeys([*filter(receipts.__contains__, read), *holding])
        while made := [x for x in inputs if x not in holding and _takes(x, inputs[x], holding)]:
            holding |= dict.fromkeys(made)
        return cls(work, list(reversed(holding)), [x for x in unsearched if x not in holding])

    def files(self) -> list[Path]:
        """Return the outputs in order, each with its log and receipt, which may quote rows."""
        return [
            path
            for output in self.holding
            for path in (
                self.work / output,
                self.work / LOGS / f"{output}.log",
                receipt_path(self.work, output),
            )
        ]


def _rule(output: str) -> str:
    return output.partition("/")[0]


def _takes(output: str, inputs: list[str], holding: dict[str, None]) -> bool:
    """The ids of other rows hold nothing of a row from which their tokenizer learnt."""
    rules = {_rule(name) for name in inputs if name in holding}
    if _rule(output) in _WORDS:
        return bool(rules)
    return _rule(output) in _ROWS and not rules.issubset(_WORDS)


def _has_blocked_text(path: Path, block_list: BlockList) -> bool:
    table = read_table(path)
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_side = name == REJECTED_COLUMN or not name.startswith(".")
        if not (is_side and pa.types.is_large_string(column.type)):
            continue
        for texts in column.chunks:
            if _is_blocked(texts, block_list).any():
                return True
    return False


def _is_blocked(texts: pa.Array, block_list: BlockList) -> Array:
    """The file does not say whether its texts are conversations, but their JSON shows it."""
    if pc.any(pc.starts_with(texts, _CONVERSATION)).as_py():
        with suppress(ValueError, LookupError, TypeError):
            return block_list.holds(texts, is_chat=True)
    return block_list.holds(texts, is_chat=False)
