"""The `corpusmill` command."""

import argparse
import gc
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpusmill.cli.commands import REFERENCE, add_commands
from corpusmill.errors import explain
from corpusmill.system import name_the_user, require_linux

if TYPE_CHECKING:
    from corpusmill.execution.drive import Execution


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="corpusmill", description="Build, inspect and export versioned token datasets."
    )
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    init = commands.add_parser("init", help="write a config and sample text to start from")
    init.add_argument("folder", nargs="?", default=".", type=Path, metavar="DIR")
    init.add_argument(
        "--for",
        dest="template",
        choices=["pairs", "web", "code"],
        help="one dataset with the rules for sentence pairs, web pages or code (default: a demo)",
    )
    init.set_defaults(run=_init)

    build = _building(commands, "build", "build the datasets of a config")
    build.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all")
    build.add_argument("--config", default="config.yaml", type=Path, help="default: config.yaml")
    build.set_defaults(run=_build)

    rebuild = _building(commands, "rebuild", "build an artifact again and confirm its version")
    rebuild.add_argument("ref", metavar="REF", help=REFERENCE)
    rebuild.add_argument(
        "--inputs",
        action="append",
        type=Path,
        metavar="DIR",
        help="where to look for inputs that moved; may be repeated (default: this folder)",
    )
    rebuild.add_argument("--store", type=Path, metavar="DIR", help="keep the result in this store")
    rebuild.set_defaults(run=_rebuild)

    add_commands(commands)
    return parser


def _building(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=purpose, description=purpose, epilog="What follows -- goes to Snakemake."
    )
    parser.add_argument(
        "--cores", type=_cores, metavar="N", help="default: all; with --slurm, the most for one job"
    )
    parser.add_argument("--slurm", action="store_true", help="submit the jobs to SLURM")
    return parser


def _cores(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither `all` nor a number from 1")
    return None if text == "all" else int(text)


def _execution(args: argparse.Namespace) -> "Execution":
    from corpusmill.execution.drive import Execution

    return Execution(args.cores, args.slurm, args.options)


def _init(args: argparse.Namespace) -> None:
    from corpusmill.cli.init import init

    print(init(args.folder, args.template))


def _build(args: argparse.Namespace) -> None:
    from corpusmill.execution.standby import Standby

    gc.set_threshold(100_000)  # imports and plans make many objects, and next to no garbage
    with Standby() as standby:  # before our own imports
        from corpusmill.cli.build import build

        build(args.config, args.datasets, _execution(args), standby)
    gc.freeze()  # so that Python does not search all those modules for garbage as it ends


def _rebuild(args: argparse.Namespace) -> None:
    from corpusmill.cli.rebuild import rebuild
    from loaders.format.reference import resolve

    print(rebuild(resolve(args.ref), args.inputs or [Path()], args.store, _execution(args)))


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    cut = words.index("--") if "--" in words and words[0] in ("build", "rebuild") else len(words)
    args = _parser().parse_args(words[:cut], argparse.Namespace(options=words[cut + 1 :]))
    try:
        if args.command in ("build", "rebuild", "preview", "gc"):  # all of them plan a build
            require_linux()
        name_the_user()
        args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt as stop:
        print("corpusmill: interrupted.", file=sys.stderr)
        return 128 + int(getattr(stop, "number", signal.SIGINT))
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if (message := explain(error, f"`{args.command}`")) is None:
            raise
        print(f"corpusmill: {message}", file=sys.stderr)
        return 1
    return 0
