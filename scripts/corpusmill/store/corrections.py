"""The wrong results of earlier releases, so that `rebuild` can name the one that it meets."""

from collections.abc import Iterator

from corpusmill.config.base import TRAIN
from corpusmill.config.recipe import Recipe
from corpusmill.config.tokenizers import Sampled
from corpusmill.readers import compression
from loaders.format.manifest import TOKENIZERS, Account, Manifest


def corrections(recipe: Recipe, old: Manifest, new: Manifest) -> Iterator[str]:
    """Each corrected fault that may explain why `new` is not `old`."""
    for fault in _faults(recipe, old, new) if _is_of_first_release(recipe) else ():
        yield f"corpusmill 0.1.0 {fault}. That is corrected, and the new result is the right one."


def untraceable(recipe: Recipe) -> str:
    """The corrected faults that leave no trace in a manifest."""
    return _is_of_first_release(recipe) * (
        "corpusmill 0.1.0 could publish rows from a damaged intermediate, from a file that a link "
        "no longer led to, or from before an edit of a file that the hook reads. "
    )


def _is_of_first_release(recipe: Recipe) -> bool:
    return recipe.libraries.get("corpusmill") == "0.1.0"


def _faults(recipe: Recipe, old: Manifest, new: Manifest) -> Iterator[str]:
    def accounts(manifest: Manifest) -> list[Account]:
        return [account for split in manifest.splits.values() for account in split]

    def differ(folder: str) -> bool:
        names = (name for name in old.files | new.files if name.startswith(folder))
        return any(old.files.get(name) != new.files.get(name) for name in names)

    dataset, sources = recipe.dataset, (s for own in recipe.inputs.values() for s in own)
    packings = {compression(file.path) for source in sources for file in source.files.values()}
    read_before, read_now = (sum(a.read for a in accounts(m)) for m in (old, new))
    if packings & {".bz2", ".xz"} and read_before < read_now:
        yield "read only the first streams of some .bz2 and .xz files"
    lost_rows = dataset.holdout or any(a.dropped for a in old.splits.get(TRAIN, ()))
    is_sampled = any(isinstance(config, Sampled) for config in dataset.tokenizers.values())
    models = (f"{TOKENIZERS}/{folder}/" for folder in old.tokenizers.values())
    kinds = ("sentencepiece.model", "tokenizer.json")
    if is_sampled and lost_rows and any(differ(m + kind) for m in models for kind in kinds):
        yield "sized the tokenizer's sample by the rows read, not the rows kept"
    if dataset.preprocess and any(differ(f"splits/{split}/") for split in dataset.holdout):
        yield "gave held-out rows what the hook did to them as rows of train"
    empty_before, empty_now = (
        sum(a.dropped.get("empty", 0) for a in accounts(m)) for m in (old, new)
    )
    if any(any(group.prefixes) for group in old.groups) and empty_before < empty_now:
        yield "kept a row that had no token but its tags"
