"""A loader's batches as the Trainer takes them, and its state in the Trainer's checkpoints."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from transformers import TrainerCallback, TrainingArguments
from transformers.trainer_callback import ExportableState

from loaders.batches.builder import NO_LOSS
from loaders.errors import InputError
from loaders.packed_loader import PackedLoader
from loaders.preference_loader import PreferenceLoader
from loaders.runtime.device import Batch
from loaders.runtime.loader import Loader
from loaders.training.ranks import DataRanks, share_out


class TrainerBatches:
    def __init__(self, loader: Loader, args: TrainingArguments, ranks: DataRanks) -> None:
        if isinstance(loader, PackedLoader) and loader._options.shift:
            raise InputError(
                "The loader has shift=True, but a model of transformers shifts the labels itself, "
                "and would learn the token after the next. Leave shift out."
            )
        share_out(loader, ranks)
        self.loader, self.ranks, self._args = loader, ranks, args

    @property
    def has_preferences(self) -> bool:
        return isinstance(self.loader, PreferenceLoader)

    def label_count(self, batch: Batch) -> torch.Tensor:
        """Count what the loss is a mean of. A preference is one label, whatever its length."""
        if self.has_preferences:
            return has_answers(batch).sum()
        # A causal model's shift drops the first column. Only packed rows have labels there.
        labels: torch.Tensor = batch["labels"]
        if isinstance(self.loader, PackedLoader):
            labels = labels[:, 1:]
        return (labels != NO_LOSS).sum()

    def _inputs(self, batch: Batch) -> Batch:
        if self.has_preferences:
            batch.pop("step_tokens", None)  # it counts tokens, and a step is weighed by preferences
        elif "labels" not in batch:
            raise InputError(
                f"The Trainer needs `labels`, and this {type(self.loader).__name__}'s batches have "
                f"{', '.join(batch)}. Use PairLoader(style='transformers'), CausalLoader, "
                f"PackedLoader or MaskedLoader."
            )
        if not self._args.remove_unused_columns:
            return batch
        unused = {"index", "source_index", "reference", *self.loader._options.with_fields}
        return {name: value for name, value in batch.items() if name not in unused}


class TrainBatches(TrainerBatches):
    """The Trainer's epochs are stretches of one endless loop.

    It fixes their length at the start. The loader's may vary, and so none of them is cut short.
    """

    def __init__(
        self, loader: Loader, args: TrainingArguments, ranks: DataRanks, strict: bool
    ) -> None:
        super().__init__(loader, args, ranks)
        if loader._options.accumulate not in (None, args.gradient_accumulation_steps):
            raise InputError(
                f"The loader has accumulate={loader._options.accumulate}, but the Trainer has "
                f"gradient_accumulation_steps={args.gradient_accumulation_steps}. Make them equal."
            )
        if args.auto_find_batch_size:
            raise InputError(
                "auto_find_batch_size cannot change a loader's batches. Turn it off, and lower the "
                "loader's max_tokens or batch_size."
            )
        self.strict, self._steps = strict, len(loader)
        self._endless = loader.forever()

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[Batch]:
        """Start a new loop, so that a callback's look at a batch takes none from training."""
        return map(self._inputs, islice(self.loader.forever(), self._steps))

    def take(self, count: int) -> list[Batch]:
        """Take the next batches to train on. There are fewer once a mix has run out."""
        return [self._inputs(batch) for batch in islice(self._endless, count)]

    def close(self) -> None:
        self._endless.close()


class LoaderState(TrainerCallback, ExportableState):
    """Keeps the loader's state in trainer_state.json, so that the two are never apart."""

    _loader: Loader | None = None

    def state(self) -> dict[str, Any]:
        return {"loader": None if self._loader is None else self._loader.state_dict()}

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        batches: TrainBatches = kwargs["train_dataloader"]
        self._loader = batches.loader
        saved = state.stateful_callbacks.setdefault(type(self).__name__, {"loader": None})["loader"]
        if not state.global_step or args.ignore_data_skip:
            return
        if saved is None:
            raise InputError(
                "This checkpoint has no loader's state, as it was not trained from a loader. To go "
                "on from where the loader stands, give the Trainer ignore_data_skip=True."
            )
        batches.loader.load_state_dict(saved, strict=batches.strict)


def has_answers(batch: Batch) -> torch.Tensor:
    """Return bool [preferences], which is false for one that only fills a rank's batch."""
    chosen: torch.Tensor = batch["completion_mask"].chunk(2)[0]
    return chosen.any(dim=1)


def with_decoder_inputs(model: Any, batch: Batch) -> Batch:
    """Return the batch with the decoder's inputs, which a model would make of the labels."""
    config, labels = getattr(model, "config", None), batch["labels"]
    if "decoder_input_ids" in batch or not getattr(config, "is_encoder_decoder", False):
        return batch
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        ids = model.prepare_decoder_input_ids_from_labels(labels=labels)
    else:  # M2M-100 and NLLB
        ids = labels.where(labels != NO_LOSS, model.config.pad_token_id).roll(1, dims=1)
        ids[:, 0] = model.config.decoder_start_token_id
    return {**batch, "decoder_input_ids": ids}
