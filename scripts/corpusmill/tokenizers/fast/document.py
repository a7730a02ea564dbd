"""A tokenizer.json, read only as far as it is needed: its merges are most of it."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

Step = dict[str, Any]


class TokenizerJson:
    """The file must be as `Tokenizer.to_str` writes it, with the model last."""

    def __init__(self, content: bytes) -> None:
        head, _, rest = content.partition(b',"vocab":')
        self._vocab, _, self._merges = rest.rpartition(b',"merges":[')
        self.head: dict[str, Any] = json.loads(head + b"}}")
        self.model: Step = self.head["model"]
        self.added: list[Step] = self.head["added_tokens"]
        if self.model["type"] != "BPE":
            whole = json.loads(content)["model"]
            self.__dict__["vocab"] = whole.pop("vocab")
            self.model |= whole

    @cached_property
    def vocab(self) -> Any:
        """{piece: id}, or for unigram [[piece, score]]."""
        return json.loads(self._vocab)

    def merges(self) -> list[list[str]]:
        return list(json.loads(b"[" + self._merges.removesuffix(b"}}")))

    def steps(self, stage: str) -> list[Step]:
        """The "normalizer" or the "pre_tokenizer", with sequences flattened."""
        return list(_flattened(self.head[stage]))

    def bpe_with(self, head: Step, vocab: dict[str, int] | None) -> bytes:
        """The file of a BPE, with other values for some keys, and perhaps another vocabulary."""
        start = json.dumps(self.head | head).encode().removesuffix(b"}}")
        listed = self._vocab if vocab is None else json.dumps(vocab).encode()
        return b"".join([start, b',"vocab":', listed, b',"merges":[', self._merges])


def _flattened(step: Step | None) -> Iterator[Step]:
    if step and step["type"] == "Sequence":
        for inner in step.get("normalizers") or step.get("pretokenizers") or []:
            yield from _flattened(inner)
    elif step:
        yield step
