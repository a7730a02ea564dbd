"""An artifact as the external loader of Megatron-LM. docs/trainers.md says how to use it."""

import torch
from megatron.core import parallel_state
from megatron.training import get_args
from megatron.training.checkpointing import get_checkpoint_name

import loaders


class Microbatches:
    """An endless iterator, with the keys that pretrain_gpt.py reads."""

    def __init__(self, split, args):
        self.loader = loaders.PackedLoader(
            split,
            batch_size=args.micro_batch_size,
            seq_len=args.seq_length,
            seed=args.seed,
            isolate=False,  # Megatron's causal mask spans the whole row
            shift=True,
            static=True,
            rank=parallel_state.get_data_parallel_rank(),
            world_size=parallel_state.get_data_parallel_world_size(),
        )
        self.batches = self.loader.forever()

    def __iter__(self):
        return self

    def __next__(self):
        batch = next(self.batches)
        rows, seq_len = batch["input_ids"].shape
        return {
            "tokens": batch["input_ids"],
            "labels": batch["labels"].clamp(min=0),  # Megatron goes by the mask, and not by -100
            "loss_mask": (batch["labels"] != -100).float(),
            "position_ids": torch.arange(seq_len).repeat(rows, 1),
        }

    def save_state(self):
        """Megatron calls this at each checkpoint, and writes the result under --loader-states."""
        return self.loader.state_dict()


def add_arguments(parser):
    parser.add_argument("--artifact", required=True)
    parser.add_argument("--loader-states", dest="dataloader_save", required=True)
    return parser


def provide(sample_counts):
    """Return the iterators for training, validation and testing."""
    args = get_args()
    data = loaders.load(args.artifact)
    train, valid, test = (
        Microbatches(data[name], args) if name in data else None
        for name in ("train", "valid", "test")
    )
    if args.iteration:
        # All ranks save the same state, so the first one's serves any number of them.
        name = "train_dataloader_dprank000.pt"
        path = get_checkpoint_name(
            args.dataloader_save, args.iteration, pipeline_rank=0, basename=name
        )
        train.loader.load_state_dict(torch.load(path)["dataloader_state_dict"])
    return train, valid, test


provide.is_distributed = True  # so Megatron calls it on every rank
