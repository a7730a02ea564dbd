"""Each library's pipeline, and the structures for which the word cache is exact."""

import base64
import json
import re
import unicodedata
from typing import Any

from corpusmill.tokenizers.fast.charsmap import changes_only, joined_endings
from corpusmill.tokenizers.fast.document import Step, TokenizerJson
from corpusmill.tokenizers.fast.pipeline import NoFastPath, Pipeline, before_spaces, tied_by_tokens
from corpusmill.tokenizers.fast.vocabulary import (
    BYTE_PIECES,
    WordVocabulary,
    from_json,
    from_sentencepiece,
)
from corpusmill.tokenizers.splits import suits_word_cache
from loaders.text.engines import SENTENCEPIECE, Engine, Settings, any_of

# These read one character at a time, or one with its marks, or act at the ends of a text.
_LOCAL_NORMALIZERS = {
    *("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Nmt"),
    *("Strip", "Prepend"),
}
_RUNS_OF_SPACES = {" {2,}", " +", r"\s+"}
# These decide each cut by the characters beside it.
_LOCAL_PRE_TOKENIZERS = {
    *("Metaspace", "WhitespaceSplit", "Whitespace", "BertPreTokenizer", "Punctuation", "Digits"),
    "ByteLevel",
}
# Common characters that neither compose nor share a grapheme with each other: Latin, Greek,
# Cyrillic, Hebrew and Arabic letters, punctuation, kana, Chinese and Hangul syllables.
_UNCOMBINED = re.compile("[!-~¡-§©-¬°-³¹-ɏΆ-ώЀ-ҁҊ-ԯא-תء-يḀ-ỿ‐-‖‘-…€、-】ぁ-ゖァ-ヾ一-鿿가-힣！-～]")


class WordsPipeline(Pipeline):
    def __init__(self, settings: Settings) -> None:
        if settings.splitter == "spacy":
            raise NoFastPath("spaCy's rules can span the space between two words")
        self.settle(tied_by_tokens(settings.symbols))


class SentencePiecePipeline(Pipeline):
    def __init__(self, engine: Engine) -> None:
        from sentencepiece import SentencePieceProcessor
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        self._model = model = ModelProto.FromString(engine.files[SENTENCEPIECE])
        trainer, spec, kinds = model.trainer_spec, model.normalizer_spec, ModelProto.SentencePiece
        pieces = {piece.piece: piece.type for piece in model.pieces}
        if trainer.model_type not in (trainer.BPE, trainer.UNIGRAM):
            raise NoFastPath("its model is neither BPE nor unigram")
        has_space = pieces.get("▁") in (kinds.NORMAL, kinds.USER_DEFINED)
        if trainer.treat_whitespace_as_suffix or not spec.escape_whitespaces or not has_space:
            raise NoFastPath("its words do not start with ▁")
        single = {kind for piece, kind in pieces.items() if len(piece) == 1}
        is_odd = kinds.UNUSED in set(pieces.values()) or single & {kinds.CONTROL, kinds.UNKNOWN}
        if trainer.model_type == trainer.BPE and is_odd:
            raise NoFastPath("its model has unused pieces, or a character that is a control piece")
        self._processor = SentencePieceProcessor(model_proto=engine.files[SENTENCEPIECE])
        self.reach += max(map(len, pieces))
        self.settle(before_spaces(pieces), joined_endings(spec.precompiled_charsmap))
        self.adds_only_a_space = (
            spec.add_dummy_prefix
            and not spec.remove_extra_whitespaces
            and changes_only(spec.precompiled_charsmap, "▁")
        )

    def normalize(self, text: str) -> str:
        return str(self._processor.normalize(text))

    def pre_tokenize(self, normalized: str) -> list[str]:
        return [normalized]

    def vocabulary(self) -> WordVocabulary:
        return from_sentencepiece(self._model)


class JsonPipeline(Pipeline):
    def __init__(self, document: TokenizerJson, settings: Settings) -> None:
        from tokenizers import Tokenizer

        self._document, self._settings = document, settings
        normalizers, splitters = document.steps("normalizer"), document.steps("pre_tokenizer")
        joined = {ending for step in normalizers for ending in _joined_endings(step)}
        for step in splitters:
            is_space = step.get("pattern") == {"String": " "}
            if not (step["type"] in _LOCAL_PRE_TOKENIZERS or is_space or suits_word_cache(step)):
                raise NoFastPath(f"its pre-tokenizer has a {step['type']} step of an unknown kind")
        stages = {stage: document.head[stage] for stage in ("normalizer", "pre_tokenizer")}
        empty = {"type": "BPE", "vocab": {}, "merges": []}
        front = Tokenizer.from_str(json.dumps(stages | {"model": empty}))
        self._normalizer, self._pre_tokenizer = front.normalizer, front.pre_tokenizer
        # That scheme asks where a part was before normalization, which only the library knows.
        is_by_place = any(step.get("prepend_scheme") == "first" for step in splitters)
        self._leaves_first_words = is_by_place and bool(normalizers)
        tied = self._note_added_tokens()
        if any(map(suits_word_cache, splitters)):
            self.reach = 0
        self.settle(tied)
        if not self.splits_at_spaces:
            tied |= self._tied_by_pieces()
        if any(step["type"] in ("NFC", "NFKC") for step in normalizers):
            joined |= {c for c in tied if unicodedata.normalize("NFD", c) != c}
        self.settle(tied, joined)
        self._allow_spellings(normalizers, splitters, is_by_place)

    def _allow_spellings(
        self, normalizers: list[Step], splitters: list[Step], is_by_place: bool
    ) -> None:
        """Sets `prefix`, if the steps treat each character of `_UNCOMBINED` on its own."""
        kinds = [step["type"] for step in splitters if step.get("pattern") != {"String": " "}]
        replaced = [step["pattern"].get("String", "") for step in normalizers if "pattern" in step]
        self._drops_spaces = kinds[:1] in (["WhitespaceSplit"], ["BertPreTokenizer"])
        if (
            kinds[self._drops_spaces :] in ([], ["Metaspace"])
            and max(map(len, replaced), default=0) < 2
            and not (
                self._drops_spaces and {"Prepend", "Replace"} & {s["type"] for s in normalizers}
            )
            and not any(symbol in " ▁" for symbol in self._symbols)
        ):
            self._letter = self._anchor_parts[0][-1]
            self.prefix = "".join(self._rest or []).removesuffix(self._letter)
            is_alike = self._anchor_parts == [self.prefix + self._letter]
            self.spells_first_words = is_alike and not is_by_place

    def spelling(self, character: str) -> list[str] | None:
        prefix, letter, is_space = self.prefix or "", self._letter, character in " \t\n\r"
        if not (self._drops_spaces if is_space else _UNCOMBINED.match(character)):
            return None
        first, *others = self._split(f"{self.anchor}{character}{self.anchor}")
        if others and not (self._drops_spaces and all(part.startswith(prefix) for part in others)):
            return None
        parts = [first.removeprefix(self._anchor_parts[0]), *(p[len(prefix) :] for p in others)]
        if parts[0] == first or not parts[-1].endswith(letter):
            return None
        parts[-1] = parts[-1].removesuffix(letter)
        written = "".join(parts)
        if not (parts == ["", ""] if is_space else written) or len(parts) > 3:
            return None
        seen = character + self.normalize(f"{self.anchor}{character}{self.anchor}")[1:-1]
        if re.search(r"[\s▁]", written) or any(symbol[-1] in seen for symbol in self._symbols):
            return None
        return parts

    def _note_added_tokens(self) -> set[str]:
        """Returns the characters that they tie. Special ones stay text, but can hide a symbol."""
        added = self._document.added
        spelled = [self.normalize(t["content"]) if t["normalized"] else t["content"] for t in added]
        symbols = [(t, text) for t, text in zip(added, spelled, strict=True) if not t["special"]]
        if any(token["single_word"] and text[:1] in " ▁" for token, text in symbols):
            raise NoFastPath("an added token depends on the word before it")
        raw = [text for token, text in symbols if not token["normalized"]]
        normal = [text for token, text in symbols if token["normalized"]]
        self._symbols = [text for text in raw + normal if text]
        self._raw_symbol = re.compile(any_of(raw)) if raw else None
        self._normal_symbol = re.compile(any_of(normal)) if normal else None
        self.reach += max(map(len, raw + normal), default=0)
        return tied_by_tokens(raw + normal) | before_spaces(spelled if symbols else [])

    def _tied_by_pieces(self) -> set[str]:
        """For a model that is given several words as one part, as Llama 2's is."""
        model, vocab = self._document.model, self._document.vocab
        if not (
            model["type"] == "BPE"
            and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
            and not model["ignore_merges"]
            and self._split(f"{self.anchor} {self.anchor}")[0].endswith(f"▁{self.anchor}")
            and "▁" in vocab
            and model["unk_token"] in vocab
            and (not model["byte_fallback"] or all(piece in vocab for piece in BYTE_PIECES))
            and not re.search(
                f"(<0x..>|{re.escape(model['unk_token'])})▁", "\n".join(vocab), re.DOTALL
            )
        ):
            raise NoFastPath("its model reads several words at once")
        return before_spaces(vocab)

    def normalize(self, text: str) -> str:
        return self._normalizer.normalize_str(text) if self._normalizer else text

    def pre_tokenize(self, normalized: str) -> list[str]:
        if self._pre_tokenizer is None:
            return [normalized]
        return [part for part, _ in self._pre_tokenizer.pre_tokenize_str(normalized)]

    def parts(self, text: str, is_first: bool = False) -> list[str] | None:
        if (is_first and self._leaves_first_words) or (
            self._raw_symbol and self._raw_symbol.search(text)
        ):
            return None
        normalized = self.normalize(text)
        if self._normal_symbol and self._normal_symbol.search(normalized):
            return None
        return self.pre_tokenize(normalized)

    def vocabulary(self) -> WordVocabulary | None:
        special = {token["id"] for token in self._document.added if token["special"]}
        roles = self._settings.special_ids.by_role().values()
        return from_json(self._document, special | set(roles))


def _joined_endings(step: Step) -> set[str]:
    """Of a normalizer: the last characters that it writes for several. It must be a known one."""
    if step["type"] in _LOCAL_NORMALIZERS:
        return set()
    if step["type"] == "Precompiled":
        return joined_endings(base64.b64decode(step["precompiled_charsmap"]))
    if step["type"] == "Replace":
        pattern: dict[str, Any] = step["pattern"]
        text, content = pattern.get("String", ""), step["content"]
        if len(text) == 1 or (pattern.get("Regex") in _RUNS_OF_SPACES and content in (" ", "▁")):
            return set()
        if text and len(text) < 16 and not re.search(r"[\s▁]", text):
            return {content[-1:] or " "}
    raise NoFastPath(f"its normalizer has a {step['type']} step of an unknown kind")
