"""The files of a pretrained tokenizer's folder, and the ids of those without a tokenizer.json."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loaders.dictionary import SpecialIds
from loaders.errors import InputError
from loaders.text.engines import VOCAB

TOKENIZER_CONFIG = "tokenizer_config.json"
COMPANIONS = ("special_tokens_map.json", TOKENIZER_CONFIG)
MODEL_CONFIG = "config.json"
NEW_TOKENS = "new_tokens.json"  # those that `extend` has learnt

SIDE_MODELS = {"source": "source.spm", "target": "target.spm"}  # OPUS-MT
TARGET_VOCAB = "target_vocab.json"
FAIRSEQ_MODEL = "sentencepiece.bpe.model"  # M2M-100 and mBART-50
ADDED_TOKENS = "added_tokens.json"
MODELS = (*SIDE_MODELS.values(), FAIRSEQ_MODEL)
WITHOUT_JSON = (*MODELS, VOCAB, TARGET_VOCAB, ADDED_TOKENS)

# No file need list these. Their ids follow the pieces', in this order.
_M2M_LANGUAGES = {
    "m2m100": "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga "
    "gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml "
    "mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn "
    "tr uk ur uz vi wo xh yi yo zh zu",
    "wmt21": "en ha is ja cs ru zh de",
}
_MBART_50_LANGUAGES = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL "
    "hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN "
    "th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"
)
MARIAN, M2M_100, MBART_50 = "MarianTokenizer", "M2M100Tokenizer", "MBart50Tokenizer"
PLAIN_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")  # they take tokenizer.json as it is
_ROLES = {
    MARIAN: {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"},
    M2M_100: {"pad": "<pad>", "eos": "</s>", "unk": "<unk>", "bos": "<s>"},
    MBART_50: {"pad": "<pad>", "eos": "</s>", "unk": "<unk>", "bos": "<s>", "mask": "<mask>"},
}


@dataclass(frozen=True)
class Adapted:
    """A pretrained tokenizer as it is stored."""

    files: dict[str, bytes]
    roles: SpecialIds
    new_symbols: list[str]  # those that it lacked, which now end its vocabulary


def unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is not a tokenizer's file ({error}). Save it with save_pretrained()."
    )


def read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
    except ValueError as error:
        raise unreadable(path, error) from None
    return content


def stated(files: Mapping[str, Path]) -> dict[str, Any]:
    """What the companions among these files say."""
    own = (read_object(files[name]) for name in COMPANIONS if name in files)
    return {key: value for content in own for key, value in content.items()}


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    (folder / TOKENIZER_CONFIG).write_text(json.dumps(config, indent=1), "ascii")


def stated_class(settings: Mapping[str, Any]) -> str:
    return str(settings.get("tokenizer_class") or "").removesuffix("Fast")


def family(files: Mapping[str, Path]) -> str | None:
    """The class in `transformers` whose ids `numbered` gives for these files, if there is one."""
    if files.keys() & SIDE_MODELS.values():
        return MARIAN if VOCAB in files else None
    if FAIRSEQ_MODEL not in files:
        return None
    settings = stated(files)
    named = stated_class(settings)
    if VOCAB in files:
        return M2M_100 if named in ("", M2M_100) else None
    # The first mBART has the same file, and only the first 25 of the languages.
    has_all = _MBART_50_LANGUAGES.split()[-1] in json.dumps(settings)
    return MBART_50 if named == MBART_50 or (has_all and not named) else None


def numbered(files: Mapping[str, Path], pieces: Sequence[str]) -> tuple[dict[str, int], SpecialIds]:
    """Each token's id, as the family's class gives it. `pieces` are the model's, in its order."""
    name, settings = family(files), stated(files)
    assert name
    if name == MBART_50:
        tokens = ["<s>", "<pad>", "</s>", "<unk>", *pieces[3:], *_MBART_50_LANGUAGES.split()]
        vocab = {token: id for id, token in enumerate([*tokens, "<mask>"])}
    else:
        vocab = _ids(files[VOCAB])
    if name == M2M_100:
        codes = _M2M_LANGUAGES.get(settings.get("language_codes", "m2m100"), "").split()
        vocab |= {f"__{code}__": len(vocab) + number for number, code in enumerate(codes)}
    added = _ids(files[ADDED_TOKENS]) if ADDED_TOKENS in files else {}
    added |= {x["content"]: int(id) for id, x in settings.get("added_tokens_decoder", {}).items()}
    taken = set(vocab.values())
    vocab |= {token: id for token, id in added.items() if token not in vocab and id not in taken}
    if lacking := [token for token in _ROLES[name].values() if token not in vocab]:
        raise InputError(f"{files[VOCAB]} has no {lacking[0]}. Name the model's own folder.")
    return vocab, SpecialIds(**{role: vocab[token] for role, token in _ROLES[name].items()})


def appended(vocab: Mapping[str, int], tokens: Iterable[str]) -> dict[str, int]:
    new = dict.fromkeys(token for token in tokens if token not in vocab)
    return {**vocab, **{token: id for id, token in enumerate(new, max(vocab.values()) + 1)}}


def _ids(path: Path) -> dict[str, int]:
    vocab = read_object(path)
    ids = [id for id in vocab.values() if type(id) is int and 0 <= id < 10_000_000]
    if len(set(ids)) < len(vocab):
        raise InputError(
            f"{path} does not give each token an id of its own. Name the model's own folder."
        )
    return vocab
