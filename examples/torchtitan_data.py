"""An artifact as the data of a torchtitan 0.4 run. docs/trainers.md says how to use it."""

from dataclasses import dataclass

from torchtitan.components.data.loader import BaseDataLoader
from torchtitan.components.data.types import TokenizedTrainingMicrobatch

import loaders


class ArtifactLoader(BaseDataLoader):
    @dataclass(kw_only=True, slots=True)
    class Config(BaseDataLoader.Config):
        artifact: str
        seed: int = 0

    def __init__(
        self, config, *, dp_rank, dp_world_size, max_context_length, num_tokens_per_microbatch, **_
    ):
        rows, rest = divmod(num_tokens_per_microbatch, max_context_length)
        if rest:
            raise ValueError("Make the tokens of a microbatch a multiple of max_context_length.")
        if config.num_mtp_layers or config.max_num_documents:
            raise ValueError("This loader follows neither num_mtp_layers nor max_num_documents.")
        self.loader = loaders.PackedLoader(
            loaders.load(config.artifact)["train"],
            batch_size=rows,
            seq_len=max_context_length,
            seed=config.seed,
            isolate=True,  # torchtitan starts a document wherever a position is 0
            shift=True,
            static=True,
            rank=dp_rank,  # the processes that hold one model between them get the same batches
            world_size=dp_world_size,
        )

    def __iter__(self):
        for batch in self.loader.forever():
            is_label = batch["labels"] != -100
            # What follows a row's last label changes no loss, so no expert need be given it.
            is_padding = is_label.flip(1).cumsum(1).flip(1) == 0
            yield TokenizedTrainingMicrobatch(
                input=batch["input_ids"].ravel(),
                labels=batch["labels"].ravel(),
                positions=batch["position_ids"].ravel(),
                padding_mask=is_padding.ravel(),
                loss_token_counts=is_label.sum(),
                routing_token_counts=(~is_padding).sum()[None],
            )

    def state_dict(self):
        return self.loader.state_dict()

    def load_state_dict(self, state):
        self.loader.load_state_dict(state)
