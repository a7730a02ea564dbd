"""Warn where `transformers` would give a sample other ids than ours."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import corpusmill.tokenizers.layouts as layouts
from corpusmill.arrays import to_numpy
from corpusmill.config.recipe import InputFiles
from corpusmill.formatting import printable
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.tokenizers.listing import special_tokens
from corpusmill.tokenizers.overruling import Overruling, overruling
from loaders.text.conversation import Conversation
from loaders.text.engines import (
    SENTENCEPIECE,
    TOKENIZER_JSON,
    Engine,
    HuggingFaceEngine,
    any_of,
    open_engine,
)

_SEARCHED_BYTES = 2**23  # the sample is taken from so much, in all
_SAMPLE_CHARACTERS, _ROW_CHARACTERS = 100_000, 2000


class CompareTokenizerTask(Task):
    name: Unkeyed[str]
    engine: Output
    source: InputFiles
    texts: tuple[TextShard, ...]  # one column each
    is_chat: bool
    transformers: str | None  # the installed version

    rule = "inspect"

    def run(self, output: Path, threads: int) -> Findings:
        engine = open_engine(TokenizerFile.files(self.engine))
        warnings: list[str] = []
        if folder := _model_folder(self.source):
            theirs = overruling(folder, whole=TOKENIZER_JSON not in engine.files)
            if theirs.error:  # then it gives no ids that could differ
                print(f"transformers does not load {folder}: {theirs.error}", file=sys.stderr)
            elif theirs.changes:
                special, size = special_tokens(engine), _SEARCHED_BYTES // len(self.texts)
                rows = pa.concat_arrays([_start(text, size) for text in self.texts])
                # These differ as expected: `inspect` tells of the first, and the rest is asked for.
                known = re.compile(any_of([*special.values(), *engine.settings.symbols]) or "(?!)")
                texts = [
                    text for text in _sample(rows, self.is_chat, engine) if not known.search(text)
                ]
                warnings += _differences(self, engine, theirs, texts)
        output.write_text(json.dumps(warnings), "ascii")
        return Findings([f"{self.name}: {printable(warning)}" for warning in warnings])


def _start(shard: TextShard, size: int) -> pa.Array:
    blocks = [pa.array([], pa.large_string())]
    for _, (texts,) in shard.blocks():
        blocks.append(texts.drop_null())
        if (size := size - texts.nbytes) < 0:
            break
    return pa.concat_arrays(blocks)


def _sample(rows: pa.Array, is_chat: bool, engine: Engine) -> list[str]:
    sizes = to_numpy(pc.binary_length(rows))
    step = 1 + int(
        (sizes if is_chat else sizes.clip(0, _ROW_CHARACTERS)).sum() / _SAMPLE_CHARACTERS
    )
    texts = rows.take(np.arange(0, len(rows), step)).to_pylist()
    if is_chat:
        texts = [part for text in texts for part in Conversation.from_text(text).said()]
    texts = [text[:_ROW_CHARACTERS] for text in texts]
    form = engine.settings.normalize
    return [unicodedata.normalize(form, text) for text in texts] if form else texts


def _model_folder(source: InputFiles) -> Path | None:
    """The folder that a user would give `transformers`, if a class could depart from our file."""
    paths = {name: Path(file.path) for name, file in source.files.items()}
    if path := paths.get(SENTENCEPIECE):
        return path.parent if (path.parent / layouts.TOKENIZER_CONFIG).is_file() else None
    if not (path := paths.get(TOKENIZER_JSON)):
        # The classes of OPUS-MT and M2M-100 call SentencePiece, as we do.
        is_converted = layouts.family(paths) == layouts.MBART_50
        return paths[layouts.FAIRSEQ_MODEL].parent if is_converted else None
    named = layouts.stated_class(layouts.stated(paths))
    if path.name != TOKENIZER_JSON or named in layouts.PLAIN_CLASSES:
        return None
    return path.parent if named or (path.parent / layouts.MODEL_CONFIG).is_file() else None


def _differences(
    task: CompareTokenizerTask, engine: Engine, theirs: Overruling, texts: list[str]
) -> Iterator[str]:
    model = engine.model if isinstance(engine, HuggingFaceEngine) else None
    ids = zip(texts, engine.encode(texts, None), theirs.encode(model, texts), strict=True)
    if not (differing := [text for text, ours, other in ids if list(ours) != other]):
        return
    # An artifact records its warnings, and the sample may hold rows that were dropped.
    print(f"The shortest text that gets other ids: {min(differing, key=len)[:80]!r}")
    cure = "To give it ours, load what `corpusmill export --format tokenizer` writes."
    yield (
        f"{theirs.class_name} of transformers {task.transformers} gives other ids than the "
        f"tokenizer's own file to {len(differing):,} of {len(texts):,} sampled texts. The log in "
        f"logs/inspect of the work folder quotes one. We store the file's ids. {cure}"
    )
