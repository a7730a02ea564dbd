"""How a byte-level tokenizer that is trained here cuts text into words, before any merge."""

from typing import Any, Literal

from corpusmill.models import Model
from corpusmill.tokenizers.splits import gpt4_split, numerals


class Pattern(Model):
    name: Literal["gpt2", "gpt4"]
    digits: int | None  # the most that a word may have; None is the pattern's own limit

    @property
    def most_digits(self) -> int | None:
        return self.digits or (3 if self.name == "gpt4" else None)

    def numerals(self) -> Any:
        """Return the step that splits off numerals ahead of GPT-2's pattern."""
        from tokenizers import Regex, pre_tokenizers

        assert self.digits
        if self.digits == 1:  # as SmolLM2 does, which gigatoken knows
            return pre_tokenizers.Digits(individual_digits=True)
        return pre_tokenizers.Split(Regex(numerals(self.digits)), "isolated")

    def pre_tokenizer(self) -> Any:
        from tokenizers import Regex, pre_tokenizers

        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=self.name == "gpt2")
        if self.name == "gpt4":
            words = pre_tokenizers.Split(Regex(gpt4_split(self.digits or 3)), "isolated")
            return pre_tokenizers.Sequence([words, to_bytes])
        return pre_tokenizers.Sequence([self.numerals(), to_bytes]) if self.digits else to_bytes
