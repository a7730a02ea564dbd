"""What a row holds. Stages, exports and data frames go by its columns' kinds and roles."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Final, Literal

from loaders.errors import InputError

Kind = Literal["ids", "text", "spans", "field"]
FieldType = Literal["text", "number", "integer"]
# What a side's text is to a model. Rules, edits and stages ask for this, and never count sides.
Role = Literal["text", "source", "target", "conversation"]

# A side is a text that is read for each row, and has a language and a tokenizer.
SOURCE: Final = "source"
TARGET: Final = "target"
TEXT: Final = "text"
CONVERSATION: Final = "conversation"  # a role: the text is a `Conversation` as JSON
CHOSEN: Final = "chosen"
REJECTED: Final = "rejected"  # a preference's last side. The one before it has the better answer
PROMPT = "prompt"
LOSS = "loss"  # of a conversation: start, end, start, end, ... of the ids that a model learns
ALIGNMENT = "alignment"  # the score that is built in

# Data frames, batches and `corpusmill dropped` use these, so no field can.
OWN_NAMES = frozenset(
    {
        *(
            f"{prefix}{name}"
            for prefix in ("", "source_", "target_", "prompt_")
            for name in ("ids", "len", "text", "lang")
        ),
        *(SOURCE, TARGET, PROMPT, "corpus", "file", "target_file", "line", "split", "reason"),
        *("match_corpus", "match_file", "match_line"),
        *("target_input", "reference", "index", "tokens"),
        *("row", "source_index", "loss_spans", "step_tokens", "use_cache"),
        *("input_ids", "attention_mask", "labels", "position_ids", "seq_idx"),
        *("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k"),
    }
)


@dataclass(frozen=True)
class ColumnSpec:
    """A side has two columns of one name: its ids, and its text as it was read."""

    name: str
    kind: Kind
    side: str | None = None  # of ids and spans: whose tokenizer, language and tags they have
    type: FieldType | None = None  # of a field
    is_nullable: bool = False
    is_optional: bool = False  # stored only in a split where it holds something
    role: Role | None = None  # of a side's text

    @property
    def is_ragged(self) -> bool:
        return self.type in (None, "text")

    @property
    def values_file(self) -> str:
        return f"{self.name}.{self.kind}.npy"

    @property
    def offsets_file(self) -> str:
        return f"{self.name}.{self.kind}.offsets.npy"

    @property
    def missing_file(self) -> str:
        """Stored only if a row is null."""
        return f"no_{self.name}.npy"


@dataclass(frozen=True)
class Schema:
    columns: tuple[ColumnSpec, ...]

    def with_fields(self, fields: Mapping[str, FieldType]) -> "Schema":
        added = (ColumnSpec(x, "field", type=fields[x], is_nullable=True) for x in sorted(fields))
        return Schema((*self.columns, *added))

    def of_kind(self, kind: Kind) -> dict[str, ColumnSpec]:
        return {column.name: column for column in self.columns if column.kind == kind}

    @property
    def sides(self) -> tuple[str, ...]:
        """In the order of a group's languages and tags, and of the lengths in a class table."""
        return tuple(self.of_kind("text"))

    @property
    def roles(self) -> tuple[Role, ...]:
        """The role of each side."""
        return tuple(column.role for column in self.columns if column.role)

    @property
    def is_pair(self) -> bool:
        return SOURCE in self.roles and TARGET in self.roles

    @property
    def is_chat(self) -> bool:
        """A side is then a whole conversation as its template frames it, BOS and all."""
        return CONVERSATION in self.roles

    @property
    def is_preference(self) -> bool:
        return REJECTED in self.sides

    def with_one_answer(self) -> "Schema":
        """Return the schema of a preference's plain rows, such as new text gives. Others stay."""
        if not self.is_preference:
            return self
        plain = CHAT_ROWS if self.is_chat else PAIR_ROWS
        return Schema((*plain.columns, *self.of_kind("field").values()))

    def spans_of(self, side: str) -> list[str]:
        """Return the columns that mark parts of this side's ids."""
        return [name for name, spec in self.of_kind("spans").items() if spec.side == side]

    def side_number(self, name: str) -> int:
        """Return the position in `sides` of the side that a column of ids belongs to."""
        return self.sides.index(self.of_kind("ids")[name].side)


# The kinds of row.
TEXT_ROWS = Schema((ColumnSpec(TEXT, "ids", TEXT), ColumnSpec(TEXT, "text", role=TEXT)))
PAIR_ROWS = Schema(
    (
        # A hook may leave out a pair's source, and may give it a prompt.
        ColumnSpec(SOURCE, "ids", SOURCE, is_nullable=True),
        ColumnSpec(TARGET, "ids", TARGET),
        ColumnSpec(PROMPT, "ids", TARGET, is_optional=True),
        ColumnSpec(SOURCE, "text", role=SOURCE),
        ColumnSpec(TARGET, "text", role=TARGET),
    )
)
CHAT_ROWS = Schema(
    (
        ColumnSpec(TEXT, "ids", TEXT),
        ColumnSpec(TEXT, "text", role=CONVERSATION),
        ColumnSpec(LOSS, "spans", TEXT),
    )
)
# Each side is a whole conversation, and the two start alike.
CHAT_PREFERENCE_ROWS = Schema(
    tuple(
        column
        for side in (CHOSEN, REJECTED)
        for column in (
            ColumnSpec(side, "ids", side),
            ColumnSpec(side, "text", role=CONVERSATION),
            ColumnSpec(f"{side}_{LOSS}", "spans", side),
        )
    )
)
PAIR_PREFERENCE_ROWS = Schema(
    (
        *PAIR_ROWS.columns,
        ColumnSpec(REJECTED, "ids", REJECTED),
        ColumnSpec(REJECTED, "text", role=TARGET),
    )
)


def require_fields(option: str, names: Iterable[str], fields: Collection[str]) -> None:
    """Refuse an option that names anything but a dataset's `fields`."""
    if unknown := [name for name in names if name not in fields]:
        known = f"It has: {', '.join(fields)}." if fields else "Add it to the corpus's `fields`."
        raise InputError(
            f"{option} names {unknown[0]!r}, which is no field of this dataset. {known}"
        )


def prefixed(column: str, what: str) -> str:
    """Return `source_ids`, `source_len` and so on. A dataset of one side needs no prefix."""
    return what if column == TEXT else f"{column}_{what}"
