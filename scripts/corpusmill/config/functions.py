"""The user's own functions: the models under `preprocess` and `scores`."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from corpusmill.models import Count, Model, Natural, OneOrMore, ShortOrLong, Text


class HookConfig(Model):
    function: Text  # FILE:FUNCTION
    files: OneOrMore[Text] = ()  # files, folders and globs

    @property
    def path(self) -> str:
        return self.function.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.function.rpartition(":")[2]


def _shortened(value: str | HookConfig) -> str | HookConfig:
    """Without files the long form is the short one, in the recipe too."""
    return value.function if isinstance(value, HookConfig) and not value.files else value


Preprocess = Annotated[ShortOrLong[Text, HookConfig], AfterValidator(_shortened)]


class ScoreConfig(HookConfig):
    """A score also says what each of its jobs needs, under Snakemake's names."""

    gpu: Natural = 0
    threads: Count = 1
    mem_mb: Count | None = None
    runtime: Count | None = None  # minutes


def _long_form(value: Any) -> Any:
    return value if isinstance(value, dict | ScoreConfig) else {"function": value}


Score = Annotated[ScoreConfig, BeforeValidator(_long_form)]
