"""The commands that build nothing. Each imports what it needs when it runs."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from loaders.format.reference import resolve

Args = argparse.Namespace

REFERENCE = "store/NAME (the last build), store/NAME@TAG or store/NAME@VERSION"


def add_commands(subparsers: Any) -> None:
    def add(name: str, run: Callable[[Args], None], purpose: str, *references: str) -> Any:
        parser = subparsers.add_parser(name, help=purpose, description=purpose)
        parser.set_defaults(run=run)
        for reference in references:
            parser.add_argument(reference, metavar="REF", help=REFERENCE)
        return parser

    parser = add("preview", _preview, "show what the rules would drop, on a sample")
    parser.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all")
    parser.add_argument("--config", default="config.yaml", type=Path, help="default: config.yaml")
    parser.add_argument(
        "--sample",
        default=10_000,
        type=_positive,
        metavar="N",
        help="rows a corpus (default: 10000)",
    )
    parser.add_argument(
        "--limit", default=3, type=_natural, metavar="N", help="rows shown per reason (default: 3)"
    )

    parser = add("list", _list, "list the versions in a store")
    parser.add_argument("store", nargs="?", default="store", type=Path, help="default: store")

    parser = add("show", _show, "describe an artifact", "ref")
    parser.add_argument("--json", action="store_true", help="print the manifest and the recipe")

    parser = add("tag", _tag, "name a version, which also keeps it from gc", "ref")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--force", action="store_true", help="move a tag that is in use")

    parser = add("diff", _diff, "say how two artifacts differ", "old", "new")
    parser.add_argument("--rows", action="store_true", help="also list the rows that came and went")
    parser.add_argument(
        "--limit", type=_natural, metavar="N", help="as --rows, with N of each kind (default: 10)"
    )

    parser = add("compare", _compare, "put the counts of any number of artifacts in one table")
    parser.add_argument("refs", nargs="+", metavar="REF", help=REFERENCE)
    parser.add_argument("--format", default="text", choices=["text", "csv", "json"])

    parser = add("search", _search, "find the rows that hold a text, kept or dropped", "ref")
    parser.add_argument("text", metavar="TEXT", help="after --, if it starts with a hyphen")
    parser.add_argument("--json", action="store_true", help="print an array")
    parser.add_argument(
        "--limit", type=_natural, metavar="N", help="rows shown (default: 20; all with --json)"
    )
    parser.add_argument(
        "--block", type=Path, metavar="FILE", help="add their hashes to this file, for clean.block"
    )

    parser = add("purge", _purge, "list all that holds a blocked row, and delete it with --yes")
    parser.add_argument("file", type=Path, metavar="FILE", help="as `search --block` wrote it")
    parser.add_argument(
        "store", nargs="?", default="store", metavar="STORE", help="or its URL (default: store)"
    )
    parser.add_argument("--yes", action="store_true", help="delete what is listed")

    add("verify", _verify, "check each file of an artifact against its digest", "ref")

    parser = add("gc", _gc, "say what can be freed, and free it with --yes")
    parser.add_argument("--config", default="config.yaml", type=Path, help="default: config.yaml")
    parser.add_argument("--yes", action="store_true", help="delete what is listed")
    parser.add_argument(
        "--artifacts", action="store_true", help="also versions that are neither tagged nor last"
    )
    parser.add_argument(
        "--force", action="store_true", help="even if they are loaded, or were within a week"
    )

    parser = add("dropped", _dropped, "show the dropped rows, by reason", "ref")
    parser.add_argument("--json", action="store_true", help="print an array, with whole texts")
    for key in ("reason", "split", "corpus"):
        parser.add_argument(f"--{key}", action="append", help=f"only this {key}; may be repeated")
    parser.add_argument(
        "--limit", type=_natural, metavar="N", help="rows per reason (default: 10; all with --json)"
    )

    parser = add("report", _report, "write an artifact's account as one page", "ref")
    parser.add_argument(
        "--format", default="html", choices=["html", "card"], help="card: a data card in Markdown"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: NAME-VERSION.html, or .md for a card"
    )

    parser = add("export", _export, "write an artifact in another tool's format", "ref")
    formats = ["fairseq", "megatron", "parquet", "text", "tokenizer"]
    parser.add_argument("--format", required=True, choices=formats)
    parser.add_argument(
        "--all-tokens",
        action="store_const",
        const=True,
        help="fairseq, megatron: accept that questions and prompts are trained on",
    )
    parser.add_argument(
        "--bos",
        action=argparse.BooleanOptionalAction,
        help="megatron: BOS before each document (default: as the tokenizer does)",
    )
    parser.add_argument("--tags", action="store_const", const=True, help="text: write the tags too")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder")

    parser = add("push", _push, "upload an artifact to an object store", "ref")
    parser.add_argument("url", metavar="URL", help="the store there, such as s3://bucket/store")
    parser.add_argument(
        "--with-raw-text",
        action="store_true",
        help="upload it even if it holds text that its hook or its rules removed",
    )


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _print(lines: Iterable[str]) -> None:
    from corpusmill.formatting import printable

    encoding = sys.stdout.encoding or "utf-8"  # what the locale lacks is spelled as an escape
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def _preview(args: Args) -> None:
    from corpusmill.cli.preview import preview

    _print(preview(args.config, args.datasets, args.sample, args.limit))


def _list(args: Args) -> None:
    from corpusmill.cli.describe import listing

    _print(listing(args.store))


def _show(args: Args) -> None:
    from corpusmill.cli.describe import description
    from corpusmill.store.record import Record
    from corpusmill.store.recorded import with_hidden_urls
    from loaders.format.manifest import read_document

    record = Record.open(resolve(args.ref))
    if args.json:
        document = read_document(record.folder)
        print(json.dumps(document | {"recipe": with_hidden_urls(document["recipe"])}, indent=1))
    else:
        _print(description(record))


def _tag(args: Args) -> None:
    from corpusmill.store.tag import tag

    _print([tag(resolve(args.ref), args.name, force=args.force)])


def _diff(args: Args) -> None:
    from corpusmill.cli.diff import differences
    from corpusmill.report.changed_rows import changed_rows
    from corpusmill.store.record import Record

    old, new = Record.open(resolve(args.old)), Record.open(resolve(args.new))
    _print(differences(old, new))
    if (args.rows or args.limit is not None) and old.manifest.version != new.manifest.version:
        _print(changed_rows(old, new, 10 if args.limit is None else args.limit))


def _compare(args: Args) -> None:
    from corpusmill.cli.compare import comparison
    from corpusmill.store.record import Record

    _print(comparison([Record.open(resolve(ref)) for ref in args.refs], args.format))


def _search(args: Args) -> None:
    from corpusmill.cli.search import search
    from corpusmill.store.record import Record

    record = Record.open(resolve(args.ref))
    limit = 20 if args.limit is None and not args.json else args.limit
    _print(search(record, args.text, as_json=args.json, limit=limit, block=args.block))


def _purge(args: Args) -> None:
    from corpusmill.cli.purge import purge

    _print(purge(args.file, args.store, delete=args.yes))


def _verify(args: Args) -> None:
    from corpusmill.store.verify import verify

    _print([verify(resolve(args.ref))])


def _gc(args: Args) -> None:
    from corpusmill.cli.gc import collect

    _print(collect(args.config, artifacts=args.artifacts, delete=args.yes, force=args.force))


def _dropped(args: Args) -> None:
    from corpusmill.report.dropped import DroppedChoice, as_json, as_text
    from corpusmill.store.record import Record

    record = Record.open(resolve(args.ref))
    selection = DroppedChoice.of(record.manifest, args.reason, args.split, args.corpus)
    if args.json:
        _print(as_json(record, selection, args.limit))
    else:
        _print(as_text(record, selection, 10 if args.limit is None else args.limit))


def _report(args: Args) -> None:
    from corpusmill.report.page import write_report

    _print([f"Wrote {write_report(resolve(args.ref), args.out, args.format)}"])


def _push(args: Args) -> None:
    from corpusmill.store.push import push
    from corpusmill.store.record import Record

    _print(push(Record.open(resolve(args.ref)), args.url, with_raw_text=args.with_raw_text))


def _export(args: Args) -> None:
    from corpusmill.export.destination import export

    options = {"all_tokens": args.all_tokens, "bos": args.bos, "tags": args.tags}
    _print(export(resolve(args.ref), args.format, args.out, **options))
