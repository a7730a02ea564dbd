"""`corpusmill report --format card`: a data card in Markdown. It quotes no row."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from corpusmill.formatting import counted, percent, printable, setting, size
from corpusmill.report import tokens
from corpusmill.report.exclusions import with_counted_exclusions
from corpusmill.report.summary import dropped_by_reason, edit_lines
from corpusmill.rules.reasons import explanation
from corpusmill.store.record import Record, all_accounts, stored_bytes, token_count
from loaders.format.metadata import corpus_credits, flattened

_NO_LICENSE = "not stated"
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)")


def render_card(record: Record) -> str:
    record = record.for_sharing()
    sections = {
        "Splits": _splits(record),
        "Sources": _sources(record),
        "Cleaning": _cleaning(record),
        "Tokenizer": _tokenizer(record),
        "Citations": _citations(record),
        "Recipe": _recipe(record),
    }
    blocks = [f"# {_text(record.recipe['name'])}", *_opening(record)]
    for heading, body in sections.items():
        if found := list(body):
            blocks += [f"## {heading}", *found]
    return "\n\n".join(blocks) + "\n"


def _opening(record: Record) -> Iterator[str]:
    manifest = record.manifest
    accounts = all_accounts(manifest)
    rows = counted(sum(account.kept for account in accounts), "row")
    count = counted(token_count(accounts), "token")
    langs = ", ".join(sorted({lang for group in manifest.groups for lang in group.langs}))
    stored = size(stored_bytes(manifest))
    yield f"Version `{manifest.version}` has {rows} and {count} in {_text(langs)} ({stored})."
    yield _code([f"data = loaders.load({f'store/{record.title}'!r})"], "python")
    if manifest.has_raw_text:
        yield "It also holds text as it was read, that of the dropped rows included."


def _splits(record: Record) -> Iterator[str]:
    rows = []
    for split, accounts in record.manifest.splits.items():
        for account in (account for account in accounts if account.read):
            group = record.manifest.groups[account.group]
            counts = account.read, account.kept, sum(account.tokens.values()), account.held_out
            rows.append([split, group.corpus, "-".join(group.languages), *counts])
    heads = [
        "Split",
        "Corpus",
        "Languages",
        "Rows read",
        "Rows kept",
        "Tokens",
        "Held out of train",
    ]
    yield _table(heads, rows)


def _sources(record: Record) -> Iterator[str]:
    manifest, credits, counts = record.manifest, corpus_credits(record.recipe), Counter[str]()
    for account in all_accounts(manifest):
        counts[manifest.groups[account.group].corpus] += sum(account.tokens.values())
    rows = []
    for corpus, count in counts.items():
        sources = record.recipe["inputs"][corpus]
        files = [file["member"] or file for x in sources for file in x["files"].values()]
        read = f"{counted(len(files), 'file')}, {size(sum(file['bytes'] for file in files))}"
        format, share = record.recipe["corpora"][corpus]["format"], count / (counts.total() or 1)
        rows.append([corpus, credits[corpus].license or _NO_LICENSE, format, read, percent(share)])
    yield _table(["Corpus", "Licence", "Format", "Input", "Share of the tokens"], rows)


def _cleaning(record: Record) -> Iterator[str]:
    manifest = record.manifest
    lines = [_text(line) for line in edit_lines(manifest)]
    if manifest.hook:
        lines.append(f"Every row went through the hook {_text(manifest.hook)}, which is stored too")
    if lines:
        yield "\n".join(f"- {line}." for line in lines)
    dropped = dropped_by_reason(all_accounts(manifest))
    rows = [[reason, count, explanation(reason)] for reason, count in dropped.items()]
    yield _table(["Dropped as", "Rows", "Meaning"], rows) if rows else "No row was dropped."


def _tokenizer(record: Record) -> Iterator[str]:
    rows = []
    for fit in tokens.fits(record, record.main_split):
        rate = f"{fit.per_unit:.2f} a {fit.unit}" if fit.per_unit else ""
        unknown = percent(max(fit.unknown.values(), default=0))
        rows.append([fit.column, fit.lang, len(record.tokenizer(fit.column)), rate, unknown])
    yield _table(["Side", "Language", "Vocabulary", "Tokens", "Most unknown in a split"], rows)


def _citations(record: Record) -> Iterator[str]:
    stored = {group.corpus for group in record.manifest.groups}
    for corpus, credit in corpus_credits(record.recipe).items():
        if credit.citation and corpus in stored:
            yield from (f"{_text(corpus)}:", _code(credit.citation.strip().splitlines()))


def _recipe(record: Record) -> Iterator[str]:
    recipe = record.recipe
    settings = flattened(recipe["dataset"])
    for name, corpus in recipe["corpora"].items():
        settings |= flattened(corpus["clean"] or {}, f"corpora.{name}.clean.")
    lines = []
    for key, value in with_counted_exclusions(settings).items():
        if key.endswith(".not_in"):
            lines.append(f"{key}: {value}")
        elif value is not False:
            lines.append(f"{key}: {setting(value)}")
    yield _code(lines)
    built_by = f"corpusmill {recipe['libraries'].get('corpusmill', '')}".strip()
    yield (
        f"It was built with {_text(built_by)}. `corpusmill show` lists the inputs and digests, "
        "and `corpusmill rebuild` confirms the version from them."
    )


def _text(text: str) -> str:
    """Return it on one line, with nothing that Markdown would take for markup."""
    return _MARKUP.sub(lambda match: f"\\{match[0]}", printable(" ".join(text.split())))


def _code(lines: Iterable[str], language: str = "text") -> str:
    body = "\n".join(printable(line.expandtabs(4)) for line in lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    rules = ["--:" if rows and isinstance(rows[0][n], int) else "---" for n in range(len(heads))]
    cells = ([f"{x:,}" if isinstance(x, int) else _text(x) for x in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, rules, *cells))
