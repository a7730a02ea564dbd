"""The models under a dataset's `tokenizer`, `dictionary` and `special_ids`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from corpusmill.models import Count, Model, Natural, Positive, Text

# Far above any model's, and low enough that a slip of the finger costs no memory.
Size = Annotated[Count, Field(le=10_000_000)]
Id = Annotated[Natural, Field(lt=10_000_000)]


class Sampled(Model):
    """A tokenizer that trains on a sample of the rows, chosen by their content."""

    vocab_size: Size
    temperature: Positive = 1.0
    sample_mb: Positive = 256.0


class SentencePieceConfig(Sampled):
    type: Literal["sentencepiece"]
    model: Literal["bpe", "unigram"] = "bpe"
    normalize: Literal["nmt_nfkc", "nmt_nfkc_cf", "nfkc", "nfkc_cf"] | None = None


class ByteLevelConfig(Sampled):
    type: Literal["bytelevel"]
    min_count: Count = 2


class WordConfig(Model):
    type: Literal["word"]
    splitter: Literal["spacy", "whitespace"] = "whitespace"
    lowercase: bool = False
    min_count: Count = 1


class PretrainedConfig(Model):
    type: Literal["pretrained"]
    path: Text
    revision: Text | None = None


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
