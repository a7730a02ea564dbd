"""Every rule, in the order in which they are tried. A row keeps the first reason that it gets."""

from corpusmill.rules.alignment import Alignment
from corpusmill.rules.base import Rule
from corpusmill.rules.block import Blocking
from corpusmill.rules.char_ratio import MaxCharRatio
from corpusmill.rules.chars import MaxChars, MinChars
from corpusmill.rules.control import DropControl
from corpusmill.rules.dedup import Duplicates
from corpusmill.rules.empty import Empty, NoTokens
from corpusmill.rules.holdout import HoldOut
from corpusmill.rules.keep import Keep
from corpusmill.rules.language import WrongLanguage
from corpusmill.rules.letter_share import MinLetterShare
from corpusmill.rules.long_words import MaxWordChars
from corpusmill.rules.near_dedup import NearDuplicates
from corpusmill.rules.overlap import Overlap, OverlapWithHeldOut
from corpusmill.rules.quality import PoorQuality
from corpusmill.rules.same_answers import SameAnswers
from corpusmill.rules.same_numbers import SameNumbers
from corpusmill.rules.token_counts import MaxLen, MaxRatio, MaxUnknownShare, MinLen
from corpusmill.rules.untranslated import DropUntranslated

RULES: list[type[Rule]] = [
    # On a row's own text. Cheap ones come first.
    Empty,
    SameAnswers,
    DropControl,
    MinChars,
    MaxChars,
    MaxWordChars,
    MinLetterShare,
    DropUntranslated,
    MaxCharRatio,
    SameNumbers,
    PoorQuality,
    WrongLanguage,
    # On fields, scores and other rows.
    Blocking,
    Alignment,
    Keep,
    Duplicates,
    Overlap,
    NearDuplicates,
    HoldOut,
    OverlapWithHeldOut,
    # On tokens.
    NoTokens,
    MinLen,
    MaxLen,
    MaxRatio,
    MaxUnknownShare,
]
