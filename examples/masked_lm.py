"""Train a small RoBERTa on a dataset of one language, then report its loss on held-out text.

python examples/masked_lm.py store/mlm --minutes 15
torchrun --nproc-per-node 2 examples/masked_lm.py store/mlm --steps 5000 --checkpoint mlm.pt
"""

import training
from torch import Tensor, nn
from transformers import RobertaConfig, RobertaForMaskedLM

import loaders


class MaskedModel(nn.Module):
    def __init__(self, data: loaders.Artifact, width: int, layers: int, max_len: int) -> None:
        super().__init__()
        tokenizer = data.tokenizers["text"]
        config = RobertaConfig(
            vocab_size=len(tokenizer),
            hidden_size=width,
            intermediate_size=4 * width,
            num_hidden_layers=layers,
            num_attention_heads=4,
            max_position_embeddings=max_len + tokenizer.pad_id + 1,  # RoBERTa counts on from pad
            pad_token_id=tokenizer.pad_id,
            bos_token_id=tokenizer.bos_id,
            eos_token_id=tokenizer.eos_id,
        )
        self.roberta = RobertaForMaskedLM(config)

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        masked = (batch["labels"] != -100).sum()
        mean = self.roberta(**batch).loss  # NaN if a small batch has nothing masked
        return mean.where(masked > 0, 0.0) * masked, masked


def main() -> None:
    parser = training.parser(__doc__, learning_rate=5e-4)
    parser.add_argument("--max-tokens", type=int, default=768, help="the size of each rank's batch")
    parser.add_argument("--valid", default="valid", help="the split to score")
    parser.add_argument("--max-len", type=int, default=128, help="longer texts are chunked")
    options = parser.parse_args()
    with training.ranks(options.seed) as device:
        data = loaders.load(options.reference, stage=options.stage)
        train, valid = data["train"], data[options.valid]
        training.say(repr(data))
        model = MaskedModel(data, options.width, options.layers, options.max_len).to(device)
        common = {"max_tokens": options.max_tokens, "max_len": options.max_len, "device": device}
        loader = loaders.MaskedLoader(
            train, seed=options.seed, accumulate=options.accumulate, **common
        )
        training.train(model, loader, options)

        loss = training.mean_loss(model, loaders.MaskedLoader(valid, distribute=True, **common))
        training.say(f"{options.valid} loss {loss:.3f}")


if __name__ == "__main__":
    main()
