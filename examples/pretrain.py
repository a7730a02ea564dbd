"""Pretrain a tiny Llama on a mix of a dataset's corpora, then report its loss on each of them.

examples/pretrain.yaml builds books and code. Stop the first command at any point. The second goes
on from its checkpoint with another mix and batch size, and no source starts again.

python examples/pretrain.py store/pretrain --steps 600 --checkpoint lm.pt --weights books=9 code=1
python examples/pretrain.py store/pretrain --steps 600 --checkpoint lm.pt --weights books=1 code=1 \
    --batch-size 16
"""

import training
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

import loaders


class CausalModel(nn.Module):
    def __init__(self, data: loaders.Artifact, width: int, layers: int) -> None:
        super().__init__()
        config = LlamaConfig(
            vocab_size=len(data.tokenizers["text"]),
            hidden_size=width,
            intermediate_size=3 * width,
            num_hidden_layers=layers,
            num_attention_heads=4,
            tie_word_embeddings=True,
        )
        self.llama = LlamaForCausalLM(config)

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        summed = self.llama(**batch, num_items_in_batch=1).loss
        return summed, (batch["labels"][:, 1:] != -100).sum()  # the model shifts the labels


def weight(text: str) -> tuple[str, float]:
    corpus, number = text.split("=")
    return corpus, float(number)


def main() -> None:
    parser = training.parser(__doc__, learning_rate=3e-3)
    add = parser.add_argument
    add("--weights", type=weight, nargs="+", required=True, help="shares of tokens: CORPUS=NUMBER")
    add("--batch-size", type=int, default=8, help="the rows in each rank's batch")
    add("--seq-len", type=int, default=128)
    add("--valid", default="valid", help="the split to score")
    options = parser.parse_args()
    weights = dict(options.weights)
    with training.ranks(options.seed) as device:
        data = loaders.load(options.reference, stage=options.stage)
        train, valid = (
            {corpus: data[split].select(corpus=corpus) for corpus in weights}
            for split in ("train", options.valid)
        )
        mix = loaders.Mix(train, weights)
        training.say(f"{data!r}\n{mix}")
        model = CausalModel(data, options.width, options.layers).to(device)
        common = {"batch_size": options.batch_size, "seq_len": options.seq_len, "device": device}
        common["isolate"] = True  # no token attends to the document before its own
        loader = loaders.PackedLoader(
            mix, seed=options.seed, accumulate=options.accumulate, **common
        )
        training.train(model, loader, options)

        for corpus, split in valid.items():
            loss = training.mean_loss(model, loaders.PackedLoader(split, distribute=True, **common))
            training.say(f"{corpus}: {options.valid} loss {loss:.3f}")


if __name__ == "__main__":
    main()
