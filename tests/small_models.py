"""Pretrained models' stand-ins: their own classes and vocabularies, with a few random weights."""

from tests.building import hub

_SIZES = {
    "t5": {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_decoder_layers": 1},
    "llama": {"hidden_size": 8, "head_dim": 4, "num_attention_heads": 2, "num_key_value_heads": 2},
    "roberta": {"hidden_size": 8, "num_attention_heads": 2},
}
_MODELS = "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/roberta-base"


def shrink_hub_models(monkeypatch):
    """Make `AutoModelFor….from_pretrained` give them. Skip without Hugging Face."""
    import torch
    import transformers

    def small(kind, name, **options):
        config = transformers.AutoConfig.from_pretrained(name)
        depth = (
            {} if config.model_type == "t5" else {"num_hidden_layers": 1, "intermediate_size": 8}
        )
        config.update(_SIZES[config.model_type] | depth)
        torch.manual_seed(0)
        return kind.from_config(config, **options).eval()

    for name in _MODELS:
        hub(name)
    # Each comparison with transformers starts a process. It has tests of its own.
    monkeypatch.setattr("corpusmill.planning.engines.transformers_version", lambda: None)
    for task in ("Seq2SeqLM", "CausalLM", "MaskedLM"):
        kind = getattr(transformers, f"AutoModelFor{task}")
        monkeypatch.setattr(kind, "from_pretrained", classmethod(small))
