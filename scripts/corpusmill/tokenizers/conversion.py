"""A SentencePiece model as a tokenizer of the `tokenizers` library, with the same ids."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from sentencepiece import sentencepiece_model_pb2 as schema
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from corpusmill.arrays import literal
from corpusmill.tokenizers.sentencepiece import ESCAPE
from loaders.errors import InputError
from loaders.text.engines import SENTENCEPIECE, Engine

_Piece = schema.ModelProto.SentencePiece
_NEVER = -1000.0  # the score of a piece that text must not find by its spelling


class Conversion:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._tokens = engine, engine.pieces()
        self._proto = schema.ModelProto.FromString(engine.files[SENTENCEPIECE])
        self.is_unigram = self._proto.trainer_spec.model_type == schema.TrainerSpec.UNIGRAM

    @cached_property
    def _scores(self) -> dict[str, float]:
        """Of the pieces that text is cut into."""
        types = (_Piece.NORMAL, _Piece.USER_DEFINED)
        return {piece.piece: piece.score for piece in self._proto.pieces if piece.type in types}

    def tokenizer(self) -> Tokenizer:
        """Without special tokens or framing."""
        trainer = self._proto.trainer_spec
        is_known = self.is_unigram or trainer.model_type == schema.TrainerSpec.BPE
        if not is_known or trainer.treat_whitespace_as_suffix:
            raise InputError(
                "a tokenizer.json can stand only for a BPE or unigram SentencePiece model with ▁ "
                "before its words. Use SentencePiece itself, or build with another tokenizer."
            )
        symbols = [x.piece for x in self._proto.pieces if x.type == _Piece.USER_DEFINED]
        tokenizer = Tokenizer(self._model(symbols))
        tokenizer.normalizer = normalizers.Sequence(list(self._normalizers()))
        if symbols:  # not as added tokens, after which the text would get a new ▁
            longest_first = sorted(symbols, key=len, reverse=True)
            pattern = Regex("|".join(map(literal, longest_first)))
            tokenizer.pre_tokenizer = pre_tokenizers.Split(pattern, "isolated")
        tokenizer.decoder = decoders.Sequence(list(self._decoders()))
        return tokenizer

    def is_tie(self, ours: Sequence[int], theirs: Sequence[int]) -> bool:
        """Two equally good cuts of a text, between which the libraries' rounding decides."""
        cuts = [[self._tokens[id] for id in ids] for ids in (ours, theirs)]
        if not self.is_unigram or "".join(cuts[0]) != "".join(cuts[1]):
            return False
        first, second = (math.fsum(self._scores.get(x, _NEVER) for x in cut) for cut in cuts)
        return abs(first - second) < 0.01

    def _model(self, symbols: Sequence[str]) -> Any:
        unk, has_bytes = (
            self._engine.settings.special_ids.unk,
            self._proto.trainer_spec.byte_fallback,
        )
        assert unk is not None
        if self.is_unigram:
            scored = [(token, self._scores.get(token, _NEVER)) for token in self._tokens]
            return models.Unigram(scored, unk, has_bytes)
        return models.BPE(
            {token: id for id, token in enumerate(self._tokens)},
            _merges({x: score for x, score in self._scores.items() if x not in symbols}),
            unk_token=self._tokens[unk],
            fuse_unk=True,
            byte_fallback=has_bytes,
            ignore_merges=bool(symbols),  # no merge makes a symbol
        )

    @property
    def _escapes(self) -> bool:
        """As a lossless model that was trained here does."""
        from sentencepiece import SentencePieceProcessor

        processor = SentencePieceProcessor(model_proto=self._engine.files[SENTENCEPIECE])
        return ESCAPE[1] in processor.normalize(ESCAPE[0])

    def _normalizers(self) -> Iterator[Any]:
        spec = self._proto.normalizer_spec
        if self._escapes:
            yield normalizers.Replace(*ESCAPE)
        elif spec.precompiled_charsmap:
            yield normalizers.Precompiled(spec.precompiled_charsmap)
        if spec.remove_extra_whitespaces:
            yield normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), "")
        if spec.add_dummy_prefix:
            yield normalizers.Prepend("▁")
        yield normalizers.Replace(" ", "▁")

    def _decoders(self) -> Iterator[Any]:
        yield from (decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse())
        if self._proto.normalizer_spec.add_dummy_prefix:
            yield decoders.Strip(" ", left=1)
        if self._escapes:
            yield decoders.Replace(*reversed(ESCAPE))


def _merges(scores: Mapping[str, float]) -> list[tuple[str, str]]:
    """SentencePiece joins any two neighbours that spell a piece, the best such piece first."""
    return [
        (piece[:cut], piece[cut:])
        for piece in sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    ]
