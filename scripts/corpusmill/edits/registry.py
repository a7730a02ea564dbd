"""Every edit, in the order in which they run. The user's hook comes after them."""

from corpusmill.edits.dedup_lines import DedupLines
from loaders.text.edits.base import Edit

EDITS: list[type[Edit]] = [
    DedupLines,
]
