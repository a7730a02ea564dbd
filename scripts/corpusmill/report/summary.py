"""The short table that ends a build."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from corpusmill.formatting import counted, indented, table
from corpusmill.planning.plan import BuildPlan
from corpusmill.rules.reasons import in_order
from corpusmill.shards.filtered import total
from corpusmill.store.record import all_accounts, token_count
from loaders.format.manifest import Account, Manifest


def print_outcome(plan: BuildPlan, here: Path) -> None:
    parts = []
    for folder in plan.artifacts().values():
        shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
        reference = f"{shown.parent}@{shown.name}"
        parts.append(f"{summary(folder)}\n  data = loaders.load({reference!r})")
    print("\n\n".join(parts), flush=True)
    for warning in plan.warnings():
        print(f"warning: {warning}", file=sys.stderr)


def summary(folder: Path) -> str:
    manifest = Manifest.read(folder)
    accounts = all_accounts(manifest)
    rows: list[list[str | int]] = [["split", "read", "dropped", "kept", "tokens"]]
    notes = []
    for name, split in manifest.splits.items():
        read, kept = sum(a.read for a in split), sum(a.kept for a in split)
        rows.append([name, read, read - kept, kept, token_count(split)])
        if held_out := sum(a.held_out for a in split):
            notes.append(f"{name}: {counted(held_out, 'row')} held out of train")
        for group in (manifest.groups[a.group] for a in split if a.read and not a.kept):
            notes.append(f"{name}: NO ROW IS LEFT of {group.corpus} {'-'.join(group.languages)}")
    notes += edit_lines(manifest)
    if reasons := dropped_by_reason(accounts):
        notes.append("dropped: " + ", ".join(f"{n:,} {reason}" for reason, n in reasons.items()))
    if is_compared(manifest):
        overlap = sum(account.eval_overlap for account in accounts)
        notes.append(f"overlap with evaluation splits: {counted(overlap, 'train row')}")
    lines = [*table(rows), *notes]
    return "\n".join([f"{folder.parent.name}@{manifest.version}", *indented(lines)])


def edit_lines(manifest: Manifest) -> list[str]:
    whole = total(all_accounts(manifest))
    rows, size = whole.edited_rows, whole.edited_bytes
    return [edit_line(key, rows.get(key, 0), size.get(key, 0)) for key in manifest.edits]


def edit_line(key: str, rows: int, size: int) -> str:
    return f"edit.{key} changed {counted(rows, 'row')}, by {counted(size, 'byte')}"


def is_compared(manifest: Manifest) -> bool:
    """Whether train has other rows to overlap with: a split's, or those of a corpus outside."""
    outside = {x for x, _ in manifest.match_sources} - {group.corpus for group in manifest.groups}
    return "train" in manifest.splits and (len(manifest.splits) > 1 or bool(outside))


def dropped_by_reason(accounts: Iterable[Account]) -> dict[str, int]:
    """Return the counts of dropped rows, in the order of the rules."""
    totals = Counter[str]()
    for account in accounts:
        totals.update(account.dropped)
    return {reason: totals[reason] for reason in in_order(totals)}
