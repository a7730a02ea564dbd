"""The models under a dataset's `tokenizer`, `dictionary` and `special_ids`."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from corpusmill.models import Count, Model, Natural, OneOrMore, Positive, Text, long_or_short
from corpusmill.tokenizers.alphabet import LETTERS, is_read_as_bytes

# Far above any model's, and low enough that a slip of the finger costs no memory.
Size = Annotated[Count, Field(le=10_000_000)]
Id = Annotated[Natural, Field(lt=10_000_000)]


class Sampled(Model):
    """Tokens are learnt from a sample of the rows, chosen by their content."""

    temperature: Positive = 1.0
    sample_mb: Positive = 256.0

    @property
    def tokens_to_learn(self) -> int:
        raise NotImplementedError


class Trained(Sampled):
    vocab_size: Size

    @property
    def tokens_to_learn(self) -> int:
        return self.vocab_size


class SentencePieceConfig(Trained):
    type: Literal["sentencepiece"]
    model: Literal["bpe", "unigram"] = "bpe"
    normalize: Literal["nmt_nfkc", "nmt_nfkc_cf", "nfkc", "nfkc_cf"] | None = None


class SpecialTokens(Model):
    """How each role is spelled. A tokenizer has only those that are named."""

    bos: Text | None = None
    pad: Text | None = None
    eos: Text
    unk: Text | None = None
    mask: Text | None = None
    extra: OneOrMore[Text] = ()  # tokens without a role

    def by_role(self) -> dict[str, str]:
        return self.model_dump(exclude={"extra"}, exclude_none=True)

    @model_validator(mode="after")
    def _spells_no_bytes(self) -> Self:
        for token in (*self.by_role().values(), *self.extra):
            if is_read_as_bytes(token):
                raise ValueError(
                    f"`transformers` would decode the letters of {token!r} as bytes. Spell it in "
                    "ASCII"
                )
            if token in LETTERS:
                raise ValueError(f"{token!r} is how a byte is spelled. Write <{token}>")
        return self


class ByteLevelConfig(Trained):
    type: Literal["bytelevel"]
    min_count: Count = 2
    pattern: Literal["gpt2", "gpt4"] = "gpt2"
    digits: Annotated[Count, Field(le=3)] | None = None
    special: SpecialTokens | None = None
    reserved: Annotated[Natural, Field(le=100_000)] = 0

    @property
    def reserved_tokens(self) -> list[str]:
        return [f"<|reserved_{number}|>" for number in range(self.reserved)]

    @model_validator(mode="after")
    def _has_each_token_once(self) -> Self:
        if self.special:
            roles = set(self.special.by_role().values())
            counts = Counter([*roles, *self.special.extra, *self.reserved_tokens])
            if twice := [token for token, count in counts.items() if count > 1]:
                raise ValueError(f"the special token {twice[0]!r} is there twice: delete one")
        return self


class WordConfig(Model):
    type: Literal["word"]
    splitter: Literal["spacy", "whitespace"] = "whitespace"
    lowercase: bool = False
    min_count: Count = 1


class Extension(Sampled):
    tokens: Size

    @property
    def tokens_to_learn(self) -> int:
        return self.tokens


_Extend = Annotated[
    Annotated[Size, Tag("short")] | Annotated[Extension, Tag("long")], Discriminator(long_or_short)
]


class PretrainedConfig(Model):
    type: Literal["pretrained"]
    path: Text
    revision: Text | None = None
    extend: _Extend | None = None

    @property
    def extension(self) -> Extension | None:
        return Extension(tokens=self.extend) if isinstance(self.extend, int) else self.extend


class ArtifactConfig(Model):
    type: Literal["artifact"]
    path: Text
    column: Literal["source", "target", "text"] | None = None


TokenizerConfig = Annotated[
    SentencePieceConfig | ByteLevelConfig | WordConfig | PretrainedConfig | ArtifactConfig,
    Field(discriminator="type"),
]


class DictionaryConfig(Model):
    min_count: Natural | None = None
    path: Text | None = None
    pad_to: Size | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.min_count is not None and self.path:
            raise ValueError("`path` keeps a file's ids and `min_count` makes new ones: give one")
        if self.min_count is None and not self.path and not self.pad_to:
            raise ValueError("give `min_count`, `path` or `pad_to`")
        return self


class SpecialIdsConfig(Model):
    pad: Id | None = None
    bos: Id | None = None
    eos: Id | None = None
    unk: Id | None = None
    mask: Id | None = None


class TokenizerSides(Model):
    source: TokenizerConfig
    target: TokenizerConfig


class DictionarySides(Model):
    source: DictionaryConfig | None = None
    target: DictionaryConfig | None = None


def _sidedness(value: Any) -> str:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", ())
    return "(sides)" if "source" in keys or "target" in keys else "(one)"


Tokenizers = Annotated[
    Annotated[TokenizerConfig, Tag("(one)")] | Annotated[TokenizerSides, Tag("(sides)")],
    Discriminator(_sidedness),
]
Dictionaries = Annotated[
    Annotated[DictionaryConfig, Tag("(one)")] | Annotated[DictionarySides, Tag("(sides)")],
    Discriminator(_sidedness),
]
