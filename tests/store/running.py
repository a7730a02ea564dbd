"""Running the store's commands in this process, and a small corpus (model-written) to build."""

import argparse
import contextlib
import io
import itertools

from corpusmill.cli.commands import add_commands

WHO = [("der Hund", "the dog"), ("die Katze", "the cat"), ("ein Kind", "a child")]
WHAT = [("sieht", "sees"), ("sucht", "looks for"), ("findet", "finds"), ("malt", "paints")]
WHOM = [("den Ball", "the ball"), ("das alte Haus", "the old house"), ("Blumen", "flowers")]
PAIRS = [
    tuple(" ".join(words) for words in zip(*parts, strict=True))
    for parts in itertools.product(WHO, WHAT, WHOM)
]
WORDS = {"type": "word", "splitter": "whitespace"}


def run(*arguments):
    parser = argparse.ArgumentParser()
    add_commands(parser.add_subparsers())
    args = parser.parse_args([str(argument) for argument in arguments])
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert not args.run(args)
    return output.getvalue()


def parallel(prefix, pairs, langs=("de", "en")):
    return {
        f"{prefix}.{lang}": "".join(f"{pair[side]}\n" for pair in pairs)
        for side, lang in enumerate(langs)
    }


def files(train=PAIRS[:-4], valid=PAIRS[-4:], langs=("de", "en")):
    return parallel("train", train, langs) | parallel("valid", valid, langs)


def config(langs=("de", "en"), **dataset):
    splits = {"train": "train", "valid": "valid"}
    columns = {} if "lang" in dataset else {"pairs": [list(langs)]}
    return {
        "corpora": {"toy": {"format": "parallel", "langs": list(langs), "splits": splits}},
        "datasets": {"mt": {"corpora": ["toy"], **columns, "tokenizer": WORDS, **dataset}},
    }
