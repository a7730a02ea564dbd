"""Warn where `transformers` would give a sample other ids than ours. Nothing waits for this."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from corpusmill.config.recipe import InputFiles
from corpusmill.formatting import printable
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.tokenizers import layouts
from corpusmill.tokenizers.listing import special_tokens
from corpusmill.tokenizers.transformers_process import NotLoadedError, Question, ask
from loaders.text.engines import SENTENCEPIECE, TOKENIZER_JSON, Engine, any_of, open_engine

_SEARCHED_BYTES = 2**24  # for special tokens, in all
_SAMPLE_CHARACTERS, _ROW_CHARACTERS = 200_000, 2000
# These take tokenizer.json as it stands.
_PLAIN_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")


class CompareTokenizerTask(Task):
    name: Unkeyed[str]
    engine: Output
    source: InputFiles
    texts: tuple[TextShard, ...]  # one column each
    targets: tuple[TextShard, ...]
    transformers: str | None  # the installed version


def run(task: CompareTokenizerTask, output: Path, threads: int) -> Findings:
    engine = open_engine(TokenizerFile.files(task.engine))
    share = 1 / len((*task.texts, *task.targets))
    texts, targets = ([_start(x, share) for x in own] for own in (task.texts, task.targets))
    special = special_tokens(engine)
    warnings = list(_spelled(pa.concat_arrays([*texts, *targets]), special))
    if task.transformers and (folder := _overruling_folder(task.source.checked())):
        # We know that these differ: the first as said above, the others by the user's wish.
        known = re.compile(any_of([*special, *engine.settings.symbols]) or "(?!)")
        samples = (
            [
                text
                for rows in own
                for text in _sample(rows, share, engine)
                if not known.search(text)
            ]
            for own in (texts, targets)
        )
        warnings += _differences(task, engine, folder, Question(*samples))
    output.write_text(json.dumps(warnings), "ascii")
    return Findings([f"{task.name}: {printable(warning)}" for warning in warnings])


def _start(shard: TextShard, share: float) -> pa.Array:
    blocks, size = [pa.array([], pa.large_string())], 0
    for _, (texts,) in shard.blocks():
        blocks.append(texts.drop_null())
        if (size := size + texts.nbytes) > _SEARCHED_BYTES * share:
            break
    return pa.concat_arrays(blocks)


def _sample(rows: pa.Array, share: float, engine: Engine) -> list[str]:
    characters = np.minimum(to_numpy(pc.binary_length(rows)), _ROW_CHARACTERS).sum()
    step = 1 + int(characters / (_SAMPLE_CHARACTERS * share))
    chosen = pc.utf8_slice_codeunits(rows.take(np.arange(0, len(rows), step)), 0, _ROW_CHARACTERS)
    form = engine.settings.normalize
    return [unicodedata.normalize(form, text) if form else text for text in chosen.to_pylist()]


def _spelled(rows: pa.Array, special: Sequence[str]) -> Iterator[str]:
    if not special:
        return
    found = rows.filter(pc.match_substring_regex(rows, "|".join(map(_quoted, special))))
    if len(found):
        first = found[0].as_py()
        token = next(token for token in special if token in first)
        yield (
            f"{len(found):,} of {len(rows):,} sampled texts spell a special token, such as "
            f"{token!r}. Here that stays text, while `transformers` would give it the token's id. "
            "Pass it split_special_tokens=True, or list the token under `symbols` if it is meant."
        )


def _quoted(token: str) -> str:
    """For RE2, which refuses some of Python's escapes."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in token)


def _overruling_folder(files: dict[str, Path]) -> Path | None:
    """The folder that a user would give `transformers`, if a class could depart from our file."""
    role = next(x for x in (TOKENIZER_JSON, SENTENCEPIECE, *layouts.MODELS) if x in files)
    folder = files[role].parent
    if role == TOKENIZER_JSON:
        named = layouts.stated_class(layouts.stated(files))
        if files[role].name != TOKENIZER_JSON or named in _PLAIN_CLASSES:
            return None
        return folder if named or (folder / layouts.MODEL_CONFIG).is_file() else None
    return folder if (folder / layouts.TOKENIZER_CONFIG).is_file() else None


def _differences(
    task: CompareTokenizerTask, engine: Engine, folder: Path, question: Question
) -> Iterator[str]:
    try:
        answer = ask(folder, question)
    except NotLoadedError as error:  # then it gives no ids at all
        print(f"transformers does not load {folder}: {error}", file=sys.stderr)
        return
    texts = [*question.texts, *question.targets]
    ids = zip(texts, engine.encode(texts, None), [*answer.texts, *answer.targets], strict=True)
    if not (differing := [text for text, ours, theirs in ids if list(ours) != theirs]):
        return
    cure = "To give it ours, load what `corpusmill export --format tokenizer` writes."
    if SENTENCEPIECE in task.source.files:
        cure = f"For the model's ids, name its folder, {folder}, and not one file in it."
    yield (
        f"{answer.class_name} of transformers {task.transformers} gives other ids than the "
        f"tokenizer's own file to {len(differing):,} of {len(texts):,} sampled texts, such as "
        f"{min(differing, key=len)[:80]!r}. We store the file's. {cure}"
    )
