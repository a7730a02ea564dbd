"""The rule `clean.language`. Its model, which is slow to load, is in `cleaning/language.py`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from corpusmill.arrays import lengths
from corpusmill.models import Model, Name, OneOrMore, Share, Text
from corpusmill.rules.base import Failures, RowTexts, TextRule
from corpusmill.shards.cache import once_a_job

if TYPE_CHECKING:
    from corpusmill.cleaning.language_model import FastTextModel

_MODEL = "clean.language.model"


class Language(Model):
    skip: OneOrMore[Name] = ()  # languages whose text is not checked
    model: Text | None = None  # fastText's, for the languages that it has labels for
    min_probability: Share = 0.1  # that this model must give the stated language


class WrongLanguage(TextRule):
    setting: bool | Language = False

    key = "clean.language"
    reasons = {"language": "A side is far likelier to be in another language than the stated one."}
    memory_mb = 420

    def key_that_needs_sources(self) -> str:
        return self.key

    @property
    def named_files(self) -> dict[str, str]:
        return {_MODEL: self._settings.model} if self._settings.model else {}

    @property
    def _settings(self) -> Language:
        return self.setting if isinstance(self.setting, Language) else Language()

    def judge(self, rows: RowTexts) -> Failures:
        from corpusmill.cleaning.language import excerpts, wrong_language

        checked = [None if lang in self._settings.skip else lang for lang in rows.langs]
        failed = np.zeros(len(rows), bool)
        if _MODEL in self.files:
            model = _loaded(self.files[_MODEL].checked())
            for side, (lang, texts) in enumerate(zip(checked, rows.columns, strict=True)):
                if lang and (labels := model.labels_of(lang)):
                    likelihoods = model.probabilities(excerpts(texts.fill_null("")), labels)
                    failed |= (likelihoods < self._settings.min_probability) & (lengths(texts) > 0)
                    checked[side] = None
        return {"language": failed | wrong_language(checked, rows.columns)}


@once_a_job
def _loaded(path: Path) -> "FastTextModel":
    from corpusmill.cleaning.language_model import FastTextModel

    return FastTextModel(path)
