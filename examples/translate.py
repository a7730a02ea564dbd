"""Train a small Transformer on a dataset of pairs, then score it on the test split.

Each language pair and corpus gets its own BLEU.

python examples/translate.py store/mt --minutes 15
torchrun --nproc-per-node 2 examples/translate.py store/mt --steps 5000 --checkpoint mt.pt
python examples/translate.py store/mt --steps 2500 --subword-dropout 0.1 --upper 0.07 --upper-test
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bleu
import torch
import torch.distributed as dist
import training
from torch import Tensor, nn
from torch.nn import functional

import loaders
from loaders import transforms

Batch = dict[str, Tensor]


class Translator(nn.Module):
    def __init__(self, data: loaders.Artifact, width: int, layers: int) -> None:
        super().__init__()
        source, target = data.tokenizers["source"], data.tokenizers["target"]
        self.tokenizer = target
        self.target = nn.Embedding(len(target), width)  # also the output layer
        shared = source.path == target.path
        self.source = self.target if shared else nn.Embedding(len(source), width)
        for embedding in (self.source, self.target):
            nn.init.normal_(embedding.weight, std=width**-0.5)
        # Dropout within the layers is slow on a CPU, and pays only after many epochs.
        shape: dict[str, Any] = {"d_model": width, "nhead": 4, "dim_feedforward": 2 * width}
        shape |= {"dropout": 0.0, "batch_first": True, "norm_first": True}
        self.encoder = nn.ModuleList(nn.TransformerEncoderLayer(**shape) for _ in range(layers))
        self.decoder = nn.ModuleList(nn.TransformerDecoderLayer(**shape) for _ in range(layers))
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def embed(self, embedding: nn.Embedding, ids: Tensor) -> Tensor:
        width = embedding.embedding_dim
        rates = 10_000 ** -(torch.arange(0, width, 2, device=ids.device) / width)
        angles = torch.arange(ids.shape[1], device=ids.device)[:, None] * rates
        positions = torch.cat([angles.sin(), angles.cos()], 1)  # [length, width]
        return functional.dropout(embedding(ids) * width**0.5 + positions, 0.1, self.training)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        padding = ~real(batch["source"], batch["source_len"])
        states = self.embed(self.source, batch["source"])
        for layer in self.encoder:
            states = layer(states, src_key_padding_mask=padding)
        return self.encoder_norm(states), padding

    def decode(self, ids: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        future = nn.Transformer.generate_square_subsequent_mask(ids.shape[1], ids.device)
        states = self.embed(self.target, ids)
        for layer in self.decoder:
            states = layer(
                states, memory, future, memory_key_padding_mask=padding, tgt_is_causal=True
            )
        normed: Tensor = self.decoder_norm(states)  # [rows, length, width]
        return normed

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        scored = real(batch["target"], batch["target_len"])
        states = self.decode(batch["target_input"], *self.encode(batch))
        loss = functional.cross_entropy(
            functional.linear(states, self.target.weight).flatten(0, 1),
            batch["target"].where(scored, -100).flatten(),
            reduction="sum",
            label_smoothing=0.1 if self.training else 0.0,
        )
        return loss, scored.sum()

    @torch.no_grad()
    def translate(self, batch: Batch) -> list[str]:
        """Greedy decoding. A row's prompt, such as its language tag, is given and not guessed."""
        memory, padding = self.encode(batch)
        ids = batch["target_input"][:, :1]  # BOS
        prompt = batch.get("prompt", ids[:, :0])
        given = batch.get("prompt_len", torch.zeros_like(batch["source_len"]))
        rows = torch.arange(len(ids), device=ids.device)  # those not yet finished
        limits = given + 2 * batch["source_len"] + 10
        texts = [""] * len(ids)
        for step in range(int(limits.max())):
            states = self.decode(ids, memory[rows], padding[rows])[:, -1]
            best = functional.linear(states, self.target.weight).argmax(1)
            if step < prompt.shape[1]:
                best = best.where(step >= given[rows], prompt[rows, step])
            ids = torch.cat([ids, best[:, None]], 1)
            done = (best == self.tokenizer.eos_id) | (step == limits[rows] - 1)
            for row, finished in zip(rows[done].tolist(), ids[done].tolist(), strict=True):
                texts[row] = self.tokenizer.decode(finished[1 + given[row] :])
            rows, ids = rows[~done], ids[~done]
            if not len(rows):
                break
        return texts


def real(ids: Tensor, lengths: Tensor) -> Tensor:
    """bool [rows, length]. From the lengths, because a tokenizer may pad with EOS."""
    return torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]


def translate_split(model: Translator, loader: loaders.PairLoader) -> list[str]:
    """Batches come by length and by rank. `index` puts the hypotheses back in file order."""
    model.eval()
    found: dict[int, str] = {}
    for batch in loader:
        found.update(zip(batch["index"].tolist(), model.translate(batch), strict=True))
    if dist.is_initialized():
        shares = [found] * dist.get_world_size()
        dist.all_gather_object(shares, found)
        found = {index: text for share in shares for index, text in share.items()}
    return [found[index] for index in sorted(found) if index >= 0]  # -1 is a spare rank's repeat


def noise(options: argparse.Namespace) -> Iterator[transforms.Casing | transforms.SubwordDropout]:
    """What makes the training rows differ in each epoch."""
    if options.upper or options.title:
        yield transforms.Casing(upper=options.upper, title=options.title)
    if options.subword_dropout:
        yield transforms.SubwordDropout(options.subword_dropout)


def in_upper_case(data: loaders.Artifact, split: loaders.Split) -> Iterator[loaders.Split]:
    """A split for each corpus and pair, whose references are in upper case too."""
    frame = split.to_pandas()
    for (corpus, *pair), rows in frame.groupby(["corpus", "source_lang", "target_lang"]):
        sides = ([text.upper() for text in rows[x]] for x in ("source_text", "target_text"))
        yield data.make_split(*sides, corpus=corpus, pair=pair, hook=False)


def main() -> None:
    parser = training.parser(__doc__, learning_rate=3e-3)
    parser.add_argument("--max-tokens", type=int, default=768, help="the size of each rank's batch")
    parser.add_argument("--test", default="test", help="the split to score")
    parser.add_argument("--hypotheses", type=Path, help="a file for its translations, one a line")
    parser.add_argument("--subword-dropout", type=float, default=0, help="for a BPE, such as 0.1")
    parser.add_argument("--upper", type=float, default=0, help="the share of rows in upper case")
    parser.add_argument("--title", type=float, default=0, help="the share of rows in title case")
    parser.add_argument("--upper-test", action="store_true", help="also score in upper case")
    options = parser.parse_args()
    with training.ranks(options.seed) as device:
        data = loaders.load(options.reference, stage=options.stage)
        train, test = data["train"].transform(*noise(options)), data[options.test]
        training.say(repr(data))
        model = Translator(data, options.width, options.layers).to(device)
        common = {"max_tokens": options.max_tokens, "device": device}
        if (target := data.tokenizers["target"]).pad_id == target.eos_id:
            common["pad_id"] = target.eos_id  # the model masks by the lengths
        loader = loaders.PairLoader(
            train, seed=options.seed, accumulate=options.accumulate, **common
        )
        training.train(model, loader, options)

        loader = loaders.PairLoader(test, distribute=True, **common)
        training.say(f"{options.test} loss {training.mean_loss(model, loader):.3f}")
        hypotheses = translate_split(model, loader)
        for name, (_, details) in bleu.scores(test, hypotheses).items():
            training.say(f"{name}: {details}")
        if options.hypotheses and training.rank() == 0:
            lines = (" ".join(text.splitlines()) + "\n" for text in hypotheses)
            options.hypotheses.write_text("".join(lines), "utf-8")
        for upper in in_upper_case(data, test) if options.upper_test else ():
            hypotheses = translate_split(
                model, loaders.PairLoader(upper, distribute=True, **common)
            )
            for name, (_, details) in bleu.scores(upper, hypotheses).items():
                training.say(f"{name} in upper case: {details}")


if __name__ == "__main__":
    main()
