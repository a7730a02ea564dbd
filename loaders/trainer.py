"""The Trainer of `transformers`, with loaders as `train_dataset` and `eval_dataset`.

Any other dataset is handled as `transformers` handles it. docs/finetuning.md has the details.
"""

from collections.abc import Iterator
from typing import Any

import torch
import transformers
from accelerate.utils import send_to_device
from torch.nn.parallel import DistributedDataParallel
from transformers.trainer_utils import EvalLoopOutput

from loaders.errors import InputError
from loaders.runtime.loader import Loader
from loaders.training.evaluation import EvalBatches
from loaders.training.feeding import LoaderState, TrainBatches, has_answers, with_decoder_inputs
from loaders.training.ranks import data_ranks

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(
        f"loaders.trainer cannot resume under transformers {transformers.__version__}. "
        f"Install 5.27 or later."
    )


class Trainer(transformers.Trainer):
    """The loader decides each batch, so `per_device_train_batch_size` and its like do nothing."""

    _train_batches: TrainBatches | None = None
    _eval_batches: EvalBatches | None = None  # while an evaluation runs
    _strict = True
    model_wrapped: Any

    def train(self, *args: Any, strict: bool = True, **kwargs: Any) -> Any:
        """With `strict=False`, a resumed run may have a loader of other options."""
        self._strict, self._train_batches = strict, None
        self._forget_evaluation()
        try:
            return super().train(*args, **kwargs)
        finally:
            if self._train_batches is not None:
                self._train_batches.close()
            self._train_batches = None

    def _forget_evaluation(self) -> None:
        """Have the model wrapped for several ranks, even if it has been evaluated already.

        An evaluation marks the model as prepared, without wrapping it. Training would trust that
        mark, and each rank would then follow its own gradients.
        """
        is_sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        if self.args.world_size == 1 or is_sharded:
            return
        if not any(isinstance(x, DistributedDataParallel) for x in self.model_wrapped.modules()):
            # tests/loaders/test_trainer.py fails when Accelerate renames this mark.
            vars(self.model).pop("_is_accelerate_prepared", None)
            self.model_wrapped = self.model

    def get_train_dataloader(self) -> Any:
        if self.is_in_train and self._train_batches is not None:  # a callback asks
            return self._train_batches
        self.pop_callback(LoaderState)
        if not isinstance(self.train_dataset, Loader):
            return super().get_train_dataloader()
        self.add_callback(LoaderState())
        self._train_batches = TrainBatches(
            self.train_dataset, self.args, data_ranks(self), self._strict
        )
        return self._train_batches

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, TrainBatches):
            return dataloader  # its state has put it at the next batch
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        default: Any = self.eval_dataset
        given = default[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        if isinstance(loader := default if given is None else given, Loader):
            return EvalBatches(loader, self.args, data_ranks(self))
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return EvalBatches(test_dataset, self.args, data_ranks(self))
        return super().get_test_dataloader(test_dataset)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Any]:
        """Return an optimizer step's batches, and its labels on all ranks."""
        if self._train_batches is None:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        batches = self._train_batches.take(num_batches)
        if not batches:  # a mix has run out
            self.control.should_training_stop = True
            return [], None
        planned = [batch.pop("step_tokens", None) for batch in batches]
        if planned[0] is not None:
            return batches, planned[0].to(device)
        labels = torch.stack([self._train_batches.label_count(batch) for batch in batches]).sum()
        total = self.accelerator.reduce(labels.to(device), "sum")
        return batches, total // self._train_batches.ranks.group_size

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """In training, every label of an optimizer step weighs the same, whatever its batch."""
        batches = self._train_batches if model.training else self._eval_batches
        if batches is None:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        labels, world_size = batches.label_count(inputs), batches.ranks.world_size
        if batches.has_preferences:
            loss, outputs = self._mean_preference_loss(model, inputs)
        else:
            loss, outputs = self._mean_loss(model, inputs, labels, world_size)
        if model.training and num_items_in_batch is not None:
            # The gradients are then averaged over the ranks.
            loss = loss * labels * world_size / num_items_in_batch.clamp(min=1)
            if (is_scaled := self.loss_is_scaled_for_ga) is None:
                is_scaled = bool(self.model_accepts_loss_kwargs or self.compute_loss_func)
            if not is_scaled:
                loss = loss * self.current_gradient_accumulation_steps  # training_step divides
        return (loss, outputs) if return_outputs else loss

    def preference_losses(self, model: Any, batch: Any) -> torch.Tensor:
        """Return the loss of each preference in a batch of `PreferenceLoader`. Override this."""
        raise InputError(
            "A model has no loss of its own for preferences. Subclass this Trainer, and define "
            "preference_losses(model, batch), as docs/finetuning.md does for DPO."
        )

    def _mean_preference_loss(self, model: Any, inputs: Any) -> tuple[Any, Any]:
        losses, is_counted = self.preference_losses(model, inputs), has_answers(inputs)
        if losses.shape != is_counted.shape:
            raise InputError(
                f"preference_losses() gave the shape {list(losses.shape)} for {len(is_counted)} "
                "preferences. Return one loss for each, and not their mean or sum."
            )
        return losses.where(is_counted, 0.0).sum() / is_counted.sum().clamp(min=1), losses

    def _mean_loss(
        self, model: Any, inputs: Any, labels: torch.Tensor, world_size: int
    ) -> tuple[Any, Any]:
        """Models differ in whether they heed `num_items_in_batch`, so they are not given it."""
        if self.compute_loss_func or self.label_smoother:  # then the model gets no labels
            inputs = with_decoder_inputs(self.accelerator.unwrap_model(model), inputs)
        if self.compute_loss_func is None:
            loss, outputs = super().compute_loss(model, inputs, True)
        else:
            loss, outputs = super().compute_loss(model, inputs, True, labels.clamp(min=1))
            loss = loss / (world_size if self.args.average_tokens_across_devices else 1)
        return loss.where(labels > 0, 0.0), outputs

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        arguments = dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, EvalBatches):
            return super().evaluation_loop(*arguments)
        if self.args.batch_eval_metrics:
            raise InputError(
                "batch_eval_metrics does not work with a loader. Turn it off, and keep the "
                "predictions small with preprocess_logits_for_metrics."
            )
        self._eval_batches = dataloader
        try:
            with dataloader.recording():
                timings = super().evaluation_loop(*arguments).metrics or {}
        finally:
            self._eval_batches = None
        return dataloader.output(self.compute_metrics, metric_key_prefix, timings)

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self._eval_batches is not None and self._eval_batches.has_preferences:
            inputs = send_to_device(inputs, self.args.device)
            with torch.no_grad(), self.compute_loss_context_manager():
                loss, losses = self.compute_loss(model, inputs, return_outputs=True)
            self._eval_batches.record(inputs, loss, losses, None)
            return None, None, None
        results: Any = super().prediction_step(model, inputs, *args, **kwargs)
        if self._eval_batches is None:
            return results
        loss, predictions, labels = results
        if predictions is not None and self.preprocess_logits_for_metrics is not None:
            predictions = self.preprocess_logits_for_metrics(predictions, labels)
        self._eval_batches.record(inputs, loss, predictions, labels)
        return None, None, None  # the stock loop can gather only batches of one size


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    """A `Trainer` in which `predict_with_generate` works as in `transformers`."""
