"""A fastText model that the user names for the `language` rule."""

import mmap
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array

try:
    import fasttext
    from langcodes import Language, tag_is_valid
except ImportError:
    raise InputError(
        "clean.language.model needs the `fasttext` extra. Run `pip install 'corpusmill[fasttext]'`."
    ) from None

_MAGIC, _HEADER_BYTES, _CENTROIDS = 793712314, 64, 256  # of fastText's files
_LEAST_PROBABILITY = 0.001  # a label below this adds nothing to its language


class FastTextModel:
    def __init__(self, path: Path) -> None:
        cure = "Name a fastText model that tells languages apart, such as lid.176.bin."
        if not _is_whole(path):
            raise InputError(f"clean.language.model: {path} is cut short, or is no model. {cure}")
        try:
            self._model = fasttext.load_model(str(path))
        except ValueError as error:
            raise InputError(f"clean.language.model: {error} {cure}") from None
        settings = self._model.f.getArgs()
        if settings.model.name != "supervised":
            raise InputError(f"clean.language.model: {path} has no labels. {cure}")
        self._names = {x: x.removeprefix(settings.label) for x in self._model.labels}

    def labels_of(self, lang: str) -> set[str]:
        """Return the label of just that name, or else all of that language in a fitting script."""
        same = {label for label, name in self._names.items() if name == lang}
        return same or {label for label, name in self._names.items() if _fits(name, lang)}

    def probabilities(self, texts: Sequence[str], labels: set[str]) -> Array:
        """Return float64 [texts]: how likely each is to have one of these labels."""
        lines = [" ".join(text.split()) for text in texts]
        found = self._model.predict(lines, k=-1, threshold=_LEAST_PROBABILITY)
        return np.array(
            [
                sum(float(share) for label, share in zip(*of_text, strict=True) if label in labels)
                for of_text in zip(*found, strict=True)
            ]
        )


def _is_whole(path: Path) -> bool:
    """Return whether the file is as long as its parts say.

    fastText does not check. It loads a file that is cut short with zeros, or never ends loading it.
    """
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as model:
            if struct.unpack_from("<i", model) != (_MAGIC,):
                return False
            words, _, _, _, pruned = struct.unpack_from("<iiiqq", model, _HEADER_BYTES)
            at = _HEADER_BYTES + 28
            for _ in range(words):
                if (end := model.find(b"\0", at)) < 0:
                    return False
                at = end + 10  # past its count and its type
            at += 8 * max(pruned, 0)
            is_quantized = bool(model[at])
            at = _matrix_end(model, at + 1, is_quantized)
            return _matrix_end(model, at + 1, is_quantized and bool(model[at])) <= len(model)
    except (ValueError, IndexError, OverflowError, struct.error):
        return False


def _matrix_end(model: mmap.mmap, at: int, is_quantized: bool) -> int:
    if not is_quantized:
        rows, columns = struct.unpack_from("<qq", model, at)
        return int(at + 16 + 4 * rows * columns)
    has_norms, rows, _, code_bytes = struct.unpack_from("<?qqi", model, at)
    at += 21
    for size in (code_bytes, rows) if has_norms else (code_bytes,):  # each has its quantizer
        (dimensions,) = struct.unpack_from("<i", model, at + size)
        at += size + 16 + 4 * dimensions * _CENTROIDS
    return at


def _fits(name: str, lang: str) -> bool:
    """Return whether both name one language, as de and deu_Latn do, and no two scripts."""
    (code, script), (stated_code, stated_script) = _parsed(name), _parsed(lang)
    return code == stated_code and (script == stated_script or None in (script, stated_script))


def _parsed(name: str) -> tuple[str | None, str | None]:
    code, *subtags = re.split("[-_.+]", name)
    script = next((x.title() for x in subtags if len(x) == 4 and x.isalpha()), None)
    known = Language.get(code).prefer_macrolanguage().language if tag_is_valid(code) else code
    return known, {"Hans": "Hani", "Hant": "Hani"}.get(script or "", script)
