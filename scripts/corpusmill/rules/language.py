"""The rule `clean.language`. Its model, which is slow to load, is in `cleaning/language.py`."""

from corpusmill.models import Model, Name, OneOrMore
from corpusmill.rules.base import Failures, RowTexts, TextRule


class Language(Model):
    skip: OneOrMore[Name] = ()  # languages whose text is not checked


class WrongLanguage(TextRule):
    setting: bool | Language = False

    key = "clean.language"
    reasons = {"language": "A side is far likelier to be in another language than the stated one."}
    memory_mb = 420

    def key_that_needs_sources(self) -> str:
        return self.key

    def judge(self, rows: RowTexts) -> Failures:
        from corpusmill.cleaning.language import wrong_language

        skip = self.setting.skip if isinstance(self.setting, Language) else ()
        checked = [None if lang in skip else lang for lang in rows.langs]
        return {"language": wrong_language(checked, rows.columns)}
