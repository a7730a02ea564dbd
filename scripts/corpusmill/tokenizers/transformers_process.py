"""`python -m` this with a folder, to print what `transformers` changes in its tokenizer.json.

It is a process of its own so that it can do without torch, whose import would take longer than
all the rest, and ten times the memory.
"""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

# All that decides a text's bare ids.
_PARTS = ("normalizer", "pre_tokenizer", "added_tokens", "model")


def _answer(folder: Path, whole: bool) -> dict[str, Any]:
    sys.modules["torch"] = None  # type: ignore[assignment]
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer

    try:
        theirs = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        rebuilt = theirs.backend_tokenizer.to_str()
    except Exception as error:  # any of hundreds of classes may raise it
        return {"class_name": None, "changes": {}, "error": repr(error)}
    changes = json.loads(rebuilt)
    if not whole:
        file = folder / "tokenizer.json"
        own, new = _comparable(Tokenizer.from_file(str(file)).to_str()), _comparable(rebuilt)
        changes = {part: changes[part] for part in _PARTS if new[part] != own[part]}
    return {"class_name": type(theirs).__name__, "changes": changes, "error": None}


def _comparable(content: str) -> Any:
    """Each reading changes a score's last digit, and an empty affix is as good as none."""
    document = json.loads(content, parse_float=lambda text: round(float(text), 9))
    document["model"] = {key: value for key, value in document["model"].items() if value}
    return document


if __name__ == "__main__":
    gc.disable()
    print(json.dumps(_answer(Path(sys.argv[1]), sys.argv[2:] == ["whole"])), flush=True)
    os._exit(0)  # to unload the library takes a third as long as to import it
