"""Models of `transformers` that train in milliseconds, and a Trainer's arguments for them."""

import torch
import transformers
from torch.distributed.tensor import DTensor

from tests.loaders.making import BOS, EOS, PAD

IDS = {"vocab_size": 1000, "pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}


def tiny(family, dropout=0.0):
    torch.manual_seed(0)
    if family == "llama":
        options = {"num_hidden_layers": 1, "attention_dropout": dropout, "initializer_range": 0.3}
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(**options, **IDS, **SIZES))
    if family == "bert":
        options = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
        config = transformers.BertConfig(num_hidden_layers=1, **options, **IDS, **SIZES)
        return transformers.BertForMaskedLM(config)
    if family in ("m2m_100", "mbart"):
        each = {"layers": 1, "attention_heads": 1, "ffn_dim": 16, "layerdrop": 0.0}
        options = {f"{half}_{key}": each[key] for half in ("encoder", "decoder") for key in each}
        options |= {"dropout": dropout, "attention_dropout": dropout, "decoder_start_token_id": EOS}
        config = transformers.AutoConfig.for_model(family, d_model=16, **options, **IDS)
        return transformers.AutoModelForSeq2SeqLM.from_config(config)
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(dropout_rate=dropout, decoder_start_token_id=PAD, **IDS, **sizes)
    return transformers.T5ForConditionalGeneration(config)


def arguments(folder, **more):
    """Plain gradient descent, so that the weights show the gradient."""
    plain = {
        "optim": "sgd",
        "learning_rate": 0.1,
        "max_grad_norm": 0,
        "lr_scheduler_type": "constant",
    }
    quiet = {"use_cpu": True, "disable_tqdm": True, "logging_steps": 1, "save_strategy": "no"}
    return transformers.Seq2SeqTrainingArguments(str(folder), **plain | quiet | more)


def weights(model):
    whole = [x.full_tensor() if isinstance(x, DTensor) else x for x in model.parameters()]
    return torch.cat([weight.detach().ravel() for weight in whole])


def losses(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
