"""`corpusmill diff`: what changed between two artifacts, in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from corpusmill.formatting import counted, indented, setting, size
from corpusmill.report.comparability import objections
from corpusmill.store.record import Input, Record
from loaders.format.manifest import SEGMENTS, Manifest

MOST_INPUTS = 20
MOST_TOKENS = 8


def differences(old: Record, new: Record) -> list[str]:
    if old.manifest.version == new.manifest.version:
        return [f"Both are version {old.manifest.version}: their data is the same."]
    inputs = list(_inputs(old.inputs(), new.inputs()))
    if len(inputs) > MOST_INPUTS:
        inputs[MOST_INPUTS:] = [f"and {len(inputs) - MOST_INPUTS:,} more"]
    sections = {
        "Settings": list(_changes(old.settings(), new.settings())),
        "Inputs": inputs,
        "Libraries": list(_changes(old.recipe["libraries"], new.recipe["libraries"])),
        "Counts": list(_counts(old.manifest, new.manifest)),
        "Vocabulary": list(_vocabularies(old, new)),
    }
    lines = [f"From {old.title} to {new.title}"]
    for heading, body in sections.items():
        lines += ["", heading, *indented(body)] if body else ["", f"{heading}: the same"]
    if not sections["Counts"] and not sections["Vocabulary"]:
        files = old.manifest.files.items() ^ new.manifest.files.items()
        names = sorted(name for name in dict(files) if not name.startswith(f"{SEGMENTS}/"))
        if segments := len(dict(files)) - len(names):
            names.append(counted(segments, "segment"))
        lines += ["", "Files that differ", *indented(names or ["manifest.json"])]
    if found := objections([old, new]):
        lines += ["", "To compare models on both", *indented(found)]
    return lines


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in old | new:
        if key not in old or key not in new or old[key] != new[key]:
            before, after = (
                setting(side[key]) if key in side else "not set" for side in (old, new)
            )
            yield f"{key} was {before} and is now {after}"


def _inputs(old: list[Input], new: list[Input]) -> Iterator[str]:
    """Files are compared by content, so one that only moved is the same."""
    gone, came = _unmatched(old, new), _unmatched(new, old)
    earlier = {(file.use, PurePath(file.path).name): file for file in gone}
    replaced = set()
    for file in came:
        if before := earlier.pop((file.use, PurePath(file.path).name), None):
            replaced.add(before)
            sizes = f"{before.bytes:,} bytes before, {file.bytes:,} now"
            yield f"{file.use}: {file.path} changed ({sizes})"
        else:
            yield f"{file.use}: {file.path} was added ({size(file.bytes)})"
    yield from (f"{file.use}: {file.path} was removed" for file in gone if file not in replaced)
    if not gone and not came and [f.blake3 for f in old] != [f.blake3 for f in new]:
        yield "the same files are read in another order"


def _unmatched(files: list[Input], others: list[Input]) -> list[Input]:
    spare = Counter((file.use, file.blake3, file.member) for file in others)
    unmatched = []
    for file in files:
        spare[key := (file.use, file.blake3, file.member)] -= 1
        if spare[key] < 0:
            unmatched.append(file)
    return unmatched


def _counts(old: Manifest, new: Manifest) -> Iterator[str]:
    for split in old.splits | new.splits:
        if split not in old.splits or split not in new.splits:
            rows = counted(sum(a.kept for a in (old.splits | new.splits)[split]), "row")
            yield f"{split} was {'added' if split in new.splits else 'removed'} ({rows})"
            continue
        before, after = _totals(old, split), _totals(new, split)
        by_group = len(old.groups) > 1 or len(new.groups) > 1
        for what in {**before, **after}:
            if before[what] != after[what] and (by_group or not what.startswith("rows kept of")):
                change = after[what] - before[what]
                yield f"{split}: {what} went from {before[what]:,} to {after[what]:,} ({change:+,})"


def _totals(manifest: Manifest, split: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for account in manifest.splits[split]:
        group = manifest.groups[account.group]
        totals["rows read"] += account.read
        totals["rows kept"] += account.kept
        totals[f"rows kept of {group.corpus} {'-'.join(group.languages)}"] += account.kept
        totals["rows held out of train"] += account.held_out
        totals["rows that overlap evaluation"] += account.eval_overlap
        totals.update({f"rows dropped as {why}": n for why, n in account.dropped.items()})
        totals.update({f"{column} tokens": n for column, n in account.tokens.items()})
        totals.update({f"unknown {column} tokens": n for column, n in account.unknown.items()})
    return totals


def _vocabularies(old: Record, new: Record) -> Iterator[str]:
    compared: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for one in old.manifest.columns:
        for other in new.manifest.columns:
            if one == other or "text" in (one, other):
                folders = old.manifest.tokenizers[one], new.manifest.tokenizers[other]
                compared.setdefault(folders, []).append((one, other))
    for columns in compared.values():
        name = " and ".join(dict.fromkeys(other for _, other in columns))
        before, after = old.tokenizer(columns[0][0]), new.tokenizer(columns[0][1])
        lines = list(_tokens(list(before.dictionary.tokens), list(after.dictionary.tokens)))
        roles = (asdict(tokenizer.dictionary.special_ids) for tokenizer in (before, after))
        lines += _changes(
            *({f"the {k} id": v for k, v in r.items() if v is not None} for r in roles)
        )
        yield from (f"{name}: {line}" for line in lines)


def _tokens(old: list[str], new: list[str]) -> Iterator[str]:
    before, after = ({token: i for i, token in enumerate(tokens)} for tokens in (old, new))
    if len(old) != len(new):
        yield f"the size went from {len(old):,} to {len(new):,}"
    for verb, ours, theirs in (("added", after, before), ("removed", before, after)):
        if only := [token for token in ours if token not in theirs]:
            shown = " ".join(f'"{token}"' for token in only[:MOST_TOKENS])
            more = " ..." if len(only) > MOST_TOKENS else ""
            yield f"{counted(len(only), 'token')} {verb}: {shown}{more}"
    if moved := sum(after.get(token, i) != i for token, i in before.items()):
        yield f"{counted(moved, 'token')} changed id, so a model trained on one misreads the other"
    elif old != new:
        yield "every token that both have keeps its id"
