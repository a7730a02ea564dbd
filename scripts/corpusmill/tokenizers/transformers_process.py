"""Ask `transformers` what it makes of a folder, in a process of its own that has no torch.

Importing torch would take longer than all the rest, and ten times the memory.
"""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_ROLES = ("pad", "bos", "eos", "unk", "mask")


@dataclass(frozen=True)
class Question:
    texts: list[str]
    targets: list[str] = field(default_factory=list)  # given as `text_target`
    tokens: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    class_name: str
    texts: list[list[int]]  # bare ids
    targets: list[list[int]]
    tokens: list[int | None]
    framing: list[int]  # the ids of an empty text
    roles: dict[str, int | None]
    size: int
    chat_template: str | None


class NotLoadedError(Exception):
    """With the last line of what `transformers` said."""


@cache
def installed_version() -> str | None:
    try:
        return version("transformers")
    except PackageNotFoundError:
        return None


def ask(folder: Path, question: Question) -> Answer:
    done = subprocess.run(
        [sys.executable, "-P", __file__, folder.absolute()],
        input=json.dumps(asdict(question)),
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"},
        check=False,
    )
    if done.returncode:
        raise NotLoadedError(done.stderr.strip().rpartition("\n")[2])
    return Answer(**json.loads(done.stdout.splitlines()[-1]))


def _answer(folder: str, question: Question) -> Answer:
    sys.modules["torch"] = None  # type: ignore[assignment]
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    framing = tokenizer("")["input_ids"]
    if question.targets and getattr(tokenizer, "tgt_lang", "") is None:
        tokenizer.tgt_lang = tokenizer.src_lang  # it needs one, which changes no bare id

    def bare(argument: str, texts: list[str]) -> list[list[int]]:
        return tokenizer(**{argument: texts}, add_special_tokens=False).input_ids if texts else []

    return Answer(
        class_name=type(tokenizer).__name__,
        texts=bare("text", question.texts),
        targets=bare("text_target", question.targets),
        tokens=[tokenizer.convert_tokens_to_ids(token) for token in question.tokens],
        framing=framing,
        roles={role: getattr(tokenizer, f"{role}_token_id") for role in _ROLES},
        size=len(tokenizer),
        chat_template=tokenizer.chat_template,
    )


if __name__ == "__main__":
    import gc

    gc.disable()
    print(json.dumps(asdict(_answer(sys.argv[1], Question(**json.load(sys.stdin))))), flush=True)
    os._exit(0)  # to unload the library takes a third as long as to import it
