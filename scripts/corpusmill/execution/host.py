"""Where a Snakemake workflow has our settings: in a file of ours, or in a config of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from corpusmill.config.load import validated
from corpusmill.config.whole import Config
from corpusmill.planning.freeze import Project
from loaders.errors import InputError

_NAME = "The workflow's config"


@dataclass(frozen=True)
class HostConfig:
    workflow: Any
    config: Mapping[str, Any]  # the global of that name in our Snakefile
    user_config: Mapping[str, Any] | None  # that of the Snakefile that uses ours as a module

    def project(self) -> Project:
        given = self.workflow.overwrite_configfiles or []
        is_module = self.user_config is not None
        has_configfile = len(self.workflow.configfiles) > len(given)
        if self.config if is_module else has_configfile and "datasets" in self.config:
            settings = self.config
            if not is_module or self.config is self.user_config:  # the other keys are the user's
                settings = {key: settings[key] for key in settings if key in Config.model_fields}
            return Project.of(validated(settings, _NAME), Path.cwd(), _NAME)
        if len(given) > 1:
            raise InputError("Settings come from one file. Give one --configfile.")
        path = Path(given[0] if given else "config.yaml")
        for key in self.workflow.config_settings.config.keys() & Config.model_fields.keys():
            logger.warning(f"corpusmill does not read --config {key}. Set that key in {path}.")
        return Project.open(path)
