"""Every edit, in the order in which they run. The user's hook comes after them."""

from corpusmill.edits.dedup_lines import DedupLines
from corpusmill.edits.drop_lines import DropLines
from loaders.text.edits.base import Edit
from loaders.text.edits.redact import Redact
from loaders.text.edits.repair import Repair

EDITS: list[type[Edit]] = [
    Repair,
    DropLines,
    DedupLines,
    Redact,
]
