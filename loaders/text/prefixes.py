"""What a dataset adds to the rows of one direction: tags, text and a template."""

from collections.abc import Mapping
from typing import Any

from loaders.format.manifest import Group


def group_of_pair(
    corpus: str, langs: tuple[str, ...], settings: Mapping[str, Any], dataset: Mapping[str, Any]
) -> Group:
    """Return the group, given the corpus's `settings` and the dataset's as a recipe holds them."""
    names = [dataset["lang_names"].get(lang, lang) for lang in langs]

    def filled(text: str) -> str:
        return text.replace("{source_lang}", names[0]).replace("{target_lang}", names[1])

    tags, texts = [], []
    for key in ("source_prefix", "target_prefix"):
        parts = dataset[key] if settings[key] is None else settings[key]
        tags.append(tuple(filled(part) for part in parts if isinstance(part, str)))
        texts.append("".join(filled(part["text"]) for part in parts if not isinstance(part, str)))
    template = filled(dataset["template"] or "")
    return Group(corpus, langs, tuple(tags), tuple(texts) if any(texts) else (), template)
