"""Text to piece ids and back, by each library. The build and inference both use these."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from loaders.dictionary import SpecialIds, filler
from loaders.errors import InputError

SETTINGS = "engine.json"
SENTENCEPIECE = "sentencepiece.model"
TOKENIZER_JSON = "tokenizer.json"
VOCAB = "vocab.json"
WORDS = "words.json"

NormalForm = Literal["NFC", "NFD", "NFKC", "NFKD"]

# As mBART, NLLB, M2M-100 and OPUS-MT spell them: de_DE, deu_Latn, __de__, >>deu<<.
LANGUAGE_TAG = re.compile(r"[a-z]{2,3}_([A-Z]{2}|[A-Z][a-z]{3})|__[a-z]{2,3}__|>>[\w-]+<<")

_SPACES = r"[ \t\r\n]*"


@dataclass(frozen=True)
class Settings:
    """What the library's own files do not say."""

    library: Literal["sentencepiece", "sentencepiece+vocab", "tokenizers", "words"]
    special_ids: SpecialIds  # as piece ids
    symbols: tuple[str, ...] = ()
    normalize: NormalForm | None = None
    splitter: Literal["spacy", "whitespace"] | None = None
    lowercase: bool = False

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Settings":
        fields = json.loads(content)
        fields["special_ids"] = SpecialIds(**fields["special_ids"])
        fields["symbols"] = tuple(fields["symbols"])
        return cls(**fields)

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        """Return the settings in a tokenizer's folder."""
        return cls.from_bytes((folder / SETTINGS).read_bytes())


class Engine:
    """A tokenizer before any dictionary renumbers it. Its ids are piece ids."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self.settings = Settings.from_bytes(files[SETTINGS])

    def encode(self, texts: list[str], lang: str | None) -> Sequence[Sequence[int]]:
        if form := self.settings.normalize:
            texts = [unicodedata.normalize(form, text) for text in texts]
        return self._encode(texts, lang)

    def _encode(self, texts: list[str], lang: str | None) -> Sequence[Sequence[int]]:
        raise NotImplementedError

    def decode(self, ids: list[int]) -> str:
        raise NotImplementedError

    def pieces(self) -> list[str]:
        raise NotImplementedError

    def control_ids(self) -> set[int]:
        """Return the pieces that stand for no text."""
        return set(self.settings.special_ids.by_role().values())

    @cached_property
    def special_symbols(self) -> dict[str, int]:
        """The control pieces that `symbols` names, so that text which spells one gets its id."""
        if not self.settings.symbols:
            return {}
        pieces = self.pieces()
        control = {pieces[id]: id for id in self.control_ids()}
        return {symbol: control[symbol] for symbol in self.settings.symbols if symbol in control}

    @cached_property
    def final_eos(self) -> str | None:
        """A pattern, for `re` and RE2 alike, of an EOS that ends a text. None if no text has one.

        A stored row leaves that out, as the loaders and exports end each row with EOS.
        """
        for symbol, id in self.special_symbols.items():
            if id == self.settings.special_ids.eos:
                spaced, joined = self.encode([f"a {symbol}", f"a{symbol}"], "xx")
                before = _SPACES if spaced == joined else ""  # the token takes them in
                return f"{before}{re.escape(symbol)}{_SPACES}$"
        return None

    @property
    def separator(self) -> str:
        """What decoded text has between a word and a special token that follows it."""
        return ""


class SentencePiece(Engine):
    @cached_property
    def model(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=self.files[SENTENCEPIECE], num_threads=1)

    def _encode(self, texts: list[str], lang: str | None) -> Sequence[Sequence[int]]:
        if not (special := self.special_symbols):
            return self._encode_stretches(texts)
        # The library never finds a control piece in text, so the text is cut at those.
        pattern, rows = re.compile(f"({any_of(list(special))})"), []
        for text in texts:
            parts = pattern.split(text)
            row, *later = self._encode_stretches(parts[::2])
            for symbol, ids in zip(parts[1::2], later, strict=True):
                row += [special[symbol], *ids]
            rows.append(row)
        return rows

    def _encode_stretches(self, texts: list[str]) -> list[list[int]]:
        return self._by_library(texts, int)

    def _by_library(self, texts: list[str], out_type: type) -> list[Any]:
        if len(texts) == 1:  # for a list, the library starts a thread
            return [self.model.encode(texts[0], out_type=out_type)]
        return list(self.model.encode(texts, out_type=out_type))

    def decode(self, ids: list[int]) -> str:
        return _decode_around(self.special_symbols, ids, self._decode_stretch)

    def _decode_stretch(self, ids: list[int]) -> str:
        return str(self.model.decode(ids))

    def pieces(self) -> list[str]:
        return list(self.model.id_to_piece(list(range(len(self.model)))))

    def control_ids(self) -> set[int]:
        return super().control_ids() | set(filter(self.model.is_control, range(len(self.model))))


class SentencePieceWithVocab(SentencePiece):
    """The model cuts the text, and vocab.json numbers the pieces, as for OPUS-MT and M2M-100."""

    @cached_property
    def _vocab(self) -> dict[str, int]:
        return dict(json.loads(self.files[VOCAB]))

    @cached_property
    def _tokens(self) -> list[str]:
        tokens = {id: token for token, id in self._vocab.items()}
        return [tokens.get(id, filler(id)) for id in range(max(tokens) + 1)]

    @cached_property
    def _text_ids(self) -> dict[str, int]:
        control = self.control_ids()
        return {token: id for token, id in self._vocab.items() if id not in control}

    def ids_of(self, pieces: list[str]) -> list[int]:
        ids, unk = self._text_ids, self.settings.special_ids.unk
        assert unk is not None
        return [ids.get(piece, unk) for piece in pieces]

    def _encode_stretches(self, texts: list[str]) -> list[list[int]]:
        # By spelling: what this side's model does not know may be a piece of the other side's.
        return list(map(self.ids_of, self._by_library(texts, str)))

    def _decode_stretch(self, ids: list[int]) -> str:
        # The model leaves a piece that it does not know as it is, with its mark for a space.
        pieces = [self._tokens[id] for id in ids]
        return str(self.model.decode_pieces(pieces)).replace("▁", " ").lstrip(" ")

    def pieces(self) -> list[str]:
        return self._tokens

    def control_ids(self) -> set[int]:
        tags = {id for token, id in self._vocab.items() if LANGUAGE_TAG.fullmatch(token)}
        gaps = set(range(len(self._tokens))) - set(self._vocab.values())
        return Engine.control_ids(self) | tags | gaps


class HuggingFaceEngine(Engine):
    @cached_property
    def model(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_buffer(self.files[TOKENIZER_JSON])

    @cached_property
    def _encoder(self) -> Any:
        """The model as it reads text: what only spells a special token stays text."""
        model = self.model
        if type(model.model).__name__ != "BPE":
            # Special tokens are in its vocabulary too, and would match. No word ends in a space.
            document = json.loads(self.files[TOKENIZER_JSON])
            vocab, control = document["model"]["vocab"], self.control_ids()
            if isinstance(vocab, list):
                for id in control & set(range(len(vocab))):
                    vocab[id][0] += " "
            else:
                for token in [token for token, id in vocab.items() if id in control]:
                    vocab[f"{token} "] = vocab.pop(token)
                if document["model"]["unk_token"] not in vocab:
                    document["model"]["unk_token"] += " "
            model = type(model).from_buffer(self.files[TOKENIZER_JSON])
            model.model = type(model).from_str(json.dumps(document)).model
        model.encode_special_tokens = True
        return model

    def _encode(self, texts: list[str], lang: str | None) -> Sequence[Sequence[int]]:
        if len(texts) == 1:  # for a list, the library wakes its threads
            return [self._encoder.encode(texts[0], add_special_tokens=False).ids]
        return [row.ids for row in self._encoder.encode_batch_fast(texts, add_special_tokens=False)]

    def tokens_within(self, start: str, rest: str) -> int:
        """Count the tokens of `start + rest` that lie wholly in `start`."""
        if form := self.settings.normalize:
            start, rest = (unicodedata.normalize(form, text) for text in (start, rest))
        offsets = self._encoder.encode(start + rest, add_special_tokens=False).offsets
        return sum(end <= len(start) for _, end in offsets)

    def decode(self, ids: list[int]) -> str:
        decode = partial(self.model.decode, skip_special_tokens=False)
        if type(self.model.decoder).__name__ != "ByteLevel":
            return str(decode(ids))
        # That decoder would read a symbol's letters as bytes.
        symbols = {symbol: self.model.token_to_id(symbol) for symbol in self.settings.symbols}
        return _decode_around(symbols, ids, decode)

    @cached_property
    def separator(self) -> str:
        if self.model.decoder is None:  # the library then joins all tokens with spaces
            return " "
        word = self.model.encode("a", add_special_tokens=False).tokens
        return " " if self.model.decoder.decode([*word, "<s>"]).endswith(" <s>") else ""

    def pieces(self) -> list[str]:
        tokens = {id: token for token, id in self.model.get_vocab().items()}
        return [tokens.get(id, filler(id)) for id in range(max(tokens) + 1)]

    def control_ids(self) -> set[int]:
        added = self.model.get_added_tokens_decoder()
        return super().control_ids() | {id for id, token in added.items() if token.special}


class Words(Engine):
    @cached_property
    def _words(self) -> list[str]:
        return list(json.loads(self.files[WORDS]))

    @cached_property
    def _ids(self) -> dict[str, int]:
        control = self.control_ids() - set(self.special_symbols.values())
        return {word: id for id, word in enumerate(self._words) if id not in control}

    def _encode(self, texts: list[str], lang: str | None) -> Sequence[Sequence[int]]:
        ids, unk, split = self._ids, self.settings.special_ids.unk, splitter(self.settings, lang)
        assert unk is not None
        return [[ids.get(word, unk) for word in split(text)] for text in texts]

    def decode(self, ids: list[int]) -> str:
        return " ".join(self._words[id] for id in ids)

    @property
    def separator(self) -> str:
        return " "

    def pieces(self) -> list[str]:
        return self._words


def _decode_around(
    symbols: Mapping[str, int], ids: list[int], decode: Callable[[list[int]], str]
) -> str:
    """Write each of these symbols as it is spelled, and `decode` the ids between them."""
    spellings = {id: symbol for symbol, id in symbols.items()}
    return "".join(
        "".join(spellings[id] for id in run) if is_symbol else decode(list(run))
        for is_symbol, run in groupby(ids, spellings.__contains__)
    )


def engine_files(folder: Path) -> dict[str, bytes]:
    """Return the content of each file in a tokenizer's folder, by its name."""
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def open_engine(files: Mapping[str, bytes]) -> Engine:
    engines = {
        "sentencepiece": SentencePiece,
        "sentencepiece+vocab": SentencePieceWithVocab,
        "tokenizers": HuggingFaceEngine,
        "words": Words,
    }
    return engines[Settings.from_bytes(files[SETTINGS]).library](files)


@cache
def splitter(settings: Settings, lang: str | None) -> Callable[[str], list[str]]:
    """Return what cuts text into words for a `word` tokenizer. A symbol stays as it is."""
    plain = _spacy(lang) if settings.splitter == "spacy" else str.split

    def words(text: str) -> list[str]:
        return [word.lower() for word in plain(text)] if settings.lowercase else plain(text)

    if not settings.symbols:
        return words
    pattern = re.compile(f" ?({any_of(settings.symbols)}) ?")
    return lambda text: [
        word
        for position, part in enumerate(pattern.split(text))
        for word in ([part] if position % 2 else words(part))
    ]


def any_of(symbols: Sequence[str]) -> str:
    """Return a regular expression that finds the longest symbol at each place."""
    return "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))


def _spacy(lang: str | None) -> Callable[[str], list[str]]:
    if lang is None:
        raise InputError("This spaCy tokenizer serves several languages. Pass lang= to encode.")
    try:
        import spacy

        tokenizer = spacy.blank(lang).tokenizer
    except ImportError as error:
        raise InputError(
            f"splitter: spacy cannot split {lang!r}: {str(error).splitlines()[0]}. Install "
            "corpusmill's `spacy` extra and use a language code that spaCy knows."
        ) from None
    return lambda text: [token.text for token in tokenizer(text)]
