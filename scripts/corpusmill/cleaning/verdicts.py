"""What every rule gives: the rows that it drops, under a reason of its own choosing."""

from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array

# The reasons that are no rule's own.
KEPT = "kept"
MALFORMED = "malformed"
BY_HOOK = "hook"  # a reason that the hook names follows this and a colon, which no field's name has
LEFT_OUT = "left_out"
NO_ANSWER = "no_answer"
# That of `clean.block`, which other code must know: such a row is never stored, shown or moved.
BLOCKED = "blocked"
# That of `clean.near_dedup`, whose clusters the report shows and `search --block` follows.
NEAR_DUPLICATE = "near_duplicate"


def is_by_hook(reason: str) -> bool:
    return reason.partition(":")[0] == BY_HOOK


@dataclass
class Verdicts:
    """For each row, the first reason for which it was dropped."""

    codes: Array  # uint16 [rows]: positions in `reasons`
    reasons: tuple[str, ...] = (KEPT,)

    @classmethod
    def keeping(cls, rows: int) -> "Verdicts":
        return cls(np.zeros(rows, np.uint16))

    @classmethod
    def joined(cls, parts: "list[Verdicts]") -> "Verdicts":
        """Return the verdicts of all parts, one after another."""
        reasons = tuple(dict.fromkeys(reason for part in parts for reason in part.reasons))
        return cls(np.concatenate([part.coded_as(reasons) for part in parts]), reasons)

    def __len__(self) -> int:
        return len(self.codes)

    def copy(self) -> "Verdicts":
        return Verdicts(self.codes.copy(), self.reasons)

    @property
    def kept(self) -> Array:
        """bool [rows]."""
        return np.asarray(self.codes == 0)

    def drop(self, reason: str, rows: Array) -> None:
        """`rows` are row numbers or a mask. One that is dropped already keeps its reason."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows := rows[self.codes[rows] == 0]):
            if reason not in self.reasons:
                self.reasons += (reason,)
            self.codes[rows] = self.reasons.index(reason)

    def dropped_as(self, reason: str) -> Array:
        """Return bool [rows]."""
        return np.asarray(np.array([why == reason for why in self.reasons])[self.codes])

    def dropped(self, among: Array) -> dict[str, int]:
        """By reason: how many of these rows it dropped, if any."""
        counts = np.bincount(self.codes[among], minlength=len(self.reasons)).tolist()
        return {why: n for why, n in zip(self.reasons, counts, strict=True) if n and why != KEPT}

    def coded_as(self, reasons: tuple[str, ...]) -> Array:
        """The codes by another list of reasons. One that it lacks counts as kept."""
        codes = [reasons.index(why) if why in reasons else 0 for why in self.reasons]
        return np.array(codes, np.uint16)[self.codes]
