"""What `transformers` makes of a tokenizer's folder. Its classes overrule parts of the files.

To ask takes seconds, so the answer is kept in the user's cache, for any text and any project.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import corpusmill.tokenizers.layouts as layouts
import corpusmill.tokenizers.transformers_process as process
from corpusmill.keys import short_digest
from corpusmill.user_cache import remembered
from loaders.format.manifest import digest
from loaders.text.engines import TOKENIZER_JSON

_STEPS = {"normalizer", "pre_tokenizer"}
_READ = (TOKENIZER_JSON, layouts.MODEL_CONFIG, layouts.ADDED_TOKENS, *layouts.COMPANIONS)


@dataclass(frozen=True)
class Overruling:
    class_name: str | None
    changes: dict[str, Any]  # parts of tokenizer.json
    error: str | None  # why the folder does not load

    def encode(self, own: Any, texts: list[str]) -> list[list[int]]:
        """The bare ids that the class gives. `own` is the loaded tokenizer.json, or None."""
        from tokenizers import Tokenizer

        if self.changes.keys() <= _STEPS:  # a vocabulary is slow to load again
            empty = {"model": {"type": "WordLevel", "vocab": {}, "unk_token": ""}}
            steps, before = Tokenizer.from_str(json.dumps(self.changes | empty)), {}
            for name in self.changes:
                before[name] = getattr(own, name)
                setattr(own, name, getattr(steps, name))
            rows = own.encode_batch_fast(texts, add_special_tokens=False)
            for name, step in before.items():
                setattr(own, name, step)
        else:
            whole_rows = {"truncation": None, "padding": None}
            document = (json.loads(own.to_str()) if own else {}) | self.changes | whole_rows
            model = Tokenizer.from_str(json.dumps(document))
            rows = model.encode_batch_fast(texts, add_special_tokens=False)
        return [row.ids for row in rows]


@cache
def transformers_version() -> str | None:
    try:
        return version("transformers")
    except PackageNotFoundError:
        return None


def overruling(folder: Path, *, whole: bool = False) -> Overruling:
    """With `whole`, every part counts as changed."""
    name = f"transformers/{_key(folder)}{'.whole' * whole}"
    try:
        return Overruling(**remembered(name, lambda: _asked(folder, whole)))
    except subprocess.CalledProcessError as failed:  # which says nothing of the tokenizer
        return Overruling(None, {}, failed.stderr.strip().rpartition("\n")[2] or "it was killed")


def _asked(folder: Path, whole: bool) -> Any:
    done = subprocess.run(
        [sys.executable, "-P", "-m", process.__name__, folder.absolute(), *["whole"] * whole],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def _key(folder: Path) -> str:
    files = [folder / name for name in _READ] + sorted(folder.glob("*.model"))
    digests = {file.name: digest(file) for file in files if file.is_file()}
    asked = [transformers_version(), version("tokenizers"), digest(Path(process.__file__)), digests]
    return short_digest(json.dumps(asked).encode())
