import gc
import json
import re

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy
from transformers.distributed import DistributedConfig

from loaders import CausalLoader, InputError, MaskedLoader, Mix, PackedLoader, PairLoader
from loaders.trainer import Seq2SeqTrainer, Trainer
from tests.building import ROOT
from tests.launching import records, torchrun
from tests.loaders.causal import causal_split
from tests.loaders.making import BOS, EOS, PAD, pairs, plain, texts
from tests.loaders.tiny_models import arguments, losses, tiny, weights

pytestmark = pytest.mark.slow

STYLE = {"style": "transformers"}
# The model, and its loader of so many rows in a batch.
CASES = {
    "pairs": ("t5", lambda n, **more: PairLoader(pairs(15), batch_size=n, **STYLE, **more)),
    "chats": (
        "llama",
        lambda n, **more: CausalLoader(causal_split("chat", range(15))[0], batch_size=n, **more),
    ),
    "packed": (
        "llama",
        lambda n, **more: PackedLoader(texts(15), batch_size=n, seq_len=16, **more),
    ),
    "isolated": (
        "llama",
        lambda n, **more: PackedLoader(
            texts(15), batch_size=n, seq_len=20, cut=False, isolate=True, **more
        ),
    ),
    "masked": ("bert", lambda n, **more: MaskedLoader(texts(15, 8), batch_size=n, **more)),
}


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """A Trainer collects garbage several times, and would walk all that is imported each time."""
    gc.freeze()
    yield
    gc.unfreeze()


def one_large_step(name):
    """The loss of all rows in one batch, and the weights after a step on it."""
    family, loader = CASES[name]
    model, (batch,) = tiny(family), loader(99)
    (loss := model(**batch).loss).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    return loss.item(), weights(model)


class Seen(Seq2SeqTrainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        self.seen = [*getattr(self, "seen", []), plain(inputs)]
        return super().training_step(model, inputs, num_items_in_batch)


@pytest.mark.parametrize("accumulate", [None, 16])
@pytest.mark.parametrize("name", CASES)
def test_accumulated_batches_give_the_step_of_one_large_batch(name, accumulate, tmp_path):
    family, loader = CASES[name]
    args = arguments(tmp_path, num_train_epochs=1, gradient_accumulation_steps=16)
    own = loader(2, accumulate=accumulate, with_index=True)
    (trainer := Trainer(tiny(family), args, train_dataset=own)).train()
    loss, wanted = one_large_step(name)
    assert losses(trainer) == [pytest.approx(loss, rel=1e-5)]
    torch.testing.assert_close(weights(trainer.model), wanted)


@pytest.mark.parametrize("name", ["pairs", "chats", "isolated"])
def test_the_loop_in_the_docs_gives_the_step_of_one_large_batch(name):
    page = (ROOT / "docs/distributed.md").read_text()
    (loop,) = re.findall(r"```py\n(for number, batch.*?)```", page, re.DOTALL)
    family, loader = CASES[name]
    model, own = tiny(family), loader(5, accumulate=4)
    assert len(own) == 4
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    exec(loop, {"model": model, "loader": own, "optimizer": optimizer, "world_size": 1})
    torch.testing.assert_close(weights(model), one_large_step(name)[1])


def test_a_loss_function_of_the_users_is_weighed_alike(tmp_path):
    def summed(outputs, labels, num_items_in_batch):
        total = cross_entropy(outputs.logits[:, :-1].mT, labels[:, 1:], reduction="sum")
        return total / num_items_in_batch

    args = arguments(tmp_path, num_train_epochs=1, gradient_accumulation_steps=8)
    loader = CASES["chats"][1](2)
    Trainer(model := tiny("llama"), args, train_dataset=loader, compute_loss_func=summed).train()
    torch.testing.assert_close(weights(model), one_large_step("chats")[1])


@pytest.mark.parametrize("family", ["t5", "m2m_100", "mbart"])
def test_label_smoothing_needs_no_collator(family, tmp_path):
    model, (batch,) = tiny(family), CASES["pairs"][1](99)
    loss = cross_entropy(model(**batch).logits.mT, batch["labels"], label_smoothing=0.2)
    loss.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    options = {"gradient_accumulation_steps": 16, "label_smoothing_factor": 0.2}
    args, loader = arguments(tmp_path, max_steps=1, **options), CASES["pairs"][1](2, accumulate=16)
    trainer = Seq2SeqTrainer(tiny(family), args, train_dataset=loader)
    assert trainer.evaluate(loader)["eval_loss"] == pytest.approx(loss.item(), rel=1e-5)
    trainer.train()
    torch.testing.assert_close(weights(trainer.model), weights(model))


def mix_loader(**options):
    mix = Mix({"a": texts(9), "b": texts(14, 8)}, {"a": 1, "b": 1}, **options)
    return CausalLoader(mix, batch_size=2, accumulate=2)


@pytest.mark.filterwarnings("ignore:.*max_epochs")
def test_a_mix_resumes_and_training_ends_when_it_runs_out(tmp_path):
    def trainer(**more):
        args = arguments(tmp_path, max_steps=99, gradient_accumulation_steps=2, **more)
        return Seen(tiny("llama"), args, train_dataset=mix_loader(max_epochs={"a": 2, "b": 1}))

    (whole := trainer(save_strategy="steps", save_steps=3)).train()
    wanted = list(map(plain, trainer().train_dataset.forever()))
    assert [own["labels"] for own in whole.seen] == [own["labels"] for own in wanted]
    assert whole.state.global_step == len(wanted) // 2 < 99
    (resumed := trainer()).train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    assert resumed.seen == whole.seen[6:] and losses(resumed) == losses(whole)


def test_a_mix_is_evaluated_on_the_same_rows_each_time(tmp_path):
    trainer = Trainer(model := tiny("llama"), arguments(tmp_path), eval_dataset=mix_loader())
    total = labels = 0
    for batch in mix_loader():
        del batch["step_tokens"]
        if count := (batch["labels"] != -100).sum().item():
            total, labels = total + model(**batch).loss.item() * count, labels + count
    found = [trainer.evaluate()["eval_loss"] for _ in range(2)]
    assert found == [pytest.approx(total / labels, rel=1e-5)] * 2


@pytest.mark.parametrize("name", CASES)
def test_the_evaluation_loss_is_per_label_whatever_the_batches(name, tmp_path):
    family, loader = CASES[name]
    trainer = Trainer(
        tiny(family), arguments(tmp_path), eval_dataset={"a": loader(1), "b": loader(4)}
    )
    wanted = pytest.approx(one_large_step(name)[0], rel=1e-5)
    for _ in range(2):
        metrics = trainer.evaluate()
        assert metrics["eval_a_loss"] == wanted and metrics["eval_b_loss"] == wanted


def test_the_rows_that_fill_a_static_batch_are_not_evaluated(tmp_path):
    trainer = Trainer(tiny("llama"), arguments(tmp_path))
    given, static = (
        trainer.predict(PackedLoader(texts(9, name="test"), batch_size=7, seq_len=20, static=x))
        for x in (False, True)
    )
    assert len(given.label_ids) % 7 and static.label_ids.tolist() == given.label_ids.tolist()
    assert static.predictions == pytest.approx(given.predictions, abs=1e-5)
    assert static.metrics["test_loss"] == pytest.approx(given.metrics["test_loss"])


def test_labels_that_the_model_would_shift_again_are_refused(tmp_path):
    loader = PackedLoader(texts(9), batch_size=2, seq_len=8, shift=True)
    with pytest.raises(InputError, match="Leave shift out"):
        Trainer(tiny("llama"), arguments(tmp_path), train_dataset=loader).train()


def test_predictions_come_in_the_splits_order(tmp_path):
    split, model = pairs(20, name="test"), tiny("t5")
    include = {"include_for_metrics": ["inputs"]}
    args = arguments(tmp_path, predict_with_generate=True, generation_max_length=6, **include)

    def metrics(output):
        sources = [row[row >= EOS].tolist()[:-1] for row in output.inputs]
        return {"in_order": sources == [row["source"].tolist() for row in split]}

    trainer = Seq2SeqTrainer(model, args, compute_metrics=metrics)
    output = trainer.predict(PairLoader(split, max_tokens=40, **STYLE))
    assert output.metrics["test_in_order"]
    for row, found, labels in zip(split, output.predictions, output.label_ids, strict=True):
        (alone,) = model.generate(torch.tensor([[*row["source"], EOS]]), max_length=6)
        assert found[: len(alone)].tolist() == alone.tolist()
        assert labels[labels >= EOS].tolist() == [*row["target"].tolist(), EOS]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A run with a checkpoint at each step, over epochs that differ in their number of batches."""
    folder = tmp_path_factory.mktemp("run")

    def trainer(max_tokens=60, **more):
        split = pairs([8, 3, 6, 2], longest=20, seed=0)
        loader = PairLoader(split, max_tokens=max_tokens, temperature=5, **STYLE)
        return Seen(tiny("t5", 0.1), arguments(folder, max_steps=32, **more), train_dataset=loader)

    (whole := trainer(save_strategy="steps", save_steps=1)).train()
    return folder, whole, trainer


def test_the_trainer_takes_the_loaders_batches_and_cuts_no_epoch_short(unbroken):
    _, whole, trainer = unbroken
    loader = trainer().train_dataset
    epochs = [list(map(plain, loader)) for _ in range(4)]
    assert len(set(map(len, epochs[:3]))) > 1
    assert whole.seen == [batch for epoch in epochs for batch in epoch][:32]


class Looking(transformers.TrainerCallback):
    def __init__(self, trainer):
        self.trainer = trainer

    def on_step_end(self, args, state, control, train_dataloader, **kwargs):
        next(iter(train_dataloader))
        next(iter(self.trainer.get_train_dataloader()))


def test_looks_before_and_within_training_change_no_batch_and_no_saved_state(unbroken, tmp_path):
    folder, whole, trainer = unbroken
    looking = trainer(save_strategy="steps", save_steps=32)
    looking.args.output_dir = str(tmp_path)
    looking.add_callback(Looking(looking))
    next(iter(looking.get_train_dataloader()))
    looking.train()
    assert looking.seen == whole.seen
    wanted, found = (
        json.loads((own / "checkpoint-32/trainer_state.json").read_text())["stateful_callbacks"]
        for own in (folder, tmp_path)
    )
    assert found["LoaderState"] == wanted["LoaderState"]


@pytest.mark.parametrize("restore", [False, True])
@pytest.mark.parametrize("place", [-1, 0, 1])
def test_a_checkpoint_resumes_at_the_next_batch(unbroken, place, restore):
    folder, whole, trainer = unbroken
    resumed = trainer(restore_callback_states_from_checkpoint=restore)
    step = 2 * len(resumed.train_dataset) + place
    resumed.train(resume_from_checkpoint=str(folder / f"checkpoint-{step}"))
    assert resumed.seen == whole.seen[step:] and losses(resumed) == losses(whole)


def test_another_budget_needs_strict_false(unbroken):
    folder, _, trainer = unbroken
    checkpoint = str(folder / "checkpoint-29")
    with pytest.raises(InputError, match="max_tokens was 60 and is 30"):
        trainer(30).train(resume_from_checkpoint=checkpoint)
    (resumed := trainer(30)).train(resume_from_checkpoint=checkpoint, strict=False)
    assert [np.size(batch["labels"]) <= 30 for batch in resumed.seen] == [True] * 3


def test_other_datasets_train_as_with_the_stock_trainer_and_leave_no_state(tmp_path):
    rows = [{"input_ids": [n, 7, 8], "labels": [n, 7, 8]} for n in range(20)]
    args = arguments(tmp_path, max_steps=2, save_strategy="steps", save_steps=1)
    runs = []
    for kind in (transformers.Trainer, Trainer):
        (trainer := kind(tiny("llama"), args, train_dataset=rows, eval_dataset=rows)).train()
        runs.append((losses(trainer), trainer.evaluate()["eval_loss"]))
    assert runs[0] == runs[1]
    saved = json.loads((tmp_path / "checkpoint-1/trainer_state.json").read_text())
    assert "LoaderState" not in saved["stateful_callbacks"]
    trainer = Trainer(tiny("llama"), args, train_dataset=CausalLoader(texts(9), batch_size=2))
    with pytest.raises(InputError, match="ignore_data_skip=True"):
        trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-1"))


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "needs `labels`"),
        ({"accumulate": 2, **STYLE}, "gradient_accumulation_steps=1. Make them equal"),
        ({"rank": 1, "world_size": 2, **STYLE}, "rank 1 of 2"),
    ],
)
def test_a_loader_that_does_not_fit_is_refused(options, message, tmp_path):
    loader = PairLoader(pairs(9), batch_size=2, **options)
    with pytest.raises(InputError, match=message):
        Trainer(tiny("t5"), arguments(tmp_path), train_dataset=loader).train()


@pytest.mark.parametrize("name", ["auto_find_batch_size", "batch_eval_metrics"])
def test_an_argument_that_a_loader_cannot_follow_is_refused(name, tmp_path):
    loader, args = CASES["pairs"][1](2), arguments(tmp_path, max_steps=1, **{name: True})
    trainer = Trainer(tiny("t5"), args, train_dataset=loader, eval_dataset=loader)
    with pytest.raises(InputError, match=f"{name} .* Turn it off"):
        trainer.train(), trainer.evaluate()


def test_pipeline_parallelism_is_refused(tmp_path):
    trainer = Trainer(tiny("llama"), arguments(tmp_path), train_dataset=CASES["chats"][1](2))
    trainer.model.config.distributed_config = DistributedConfig(pp_size=2)
    with pytest.raises(InputError, match=r"pp_size=2.*data-parallel rank"):
        trainer.train()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each of two ranks noted, in a job that was killed and in the one after it."""
    folder, path = tmp_path_factory.mktemp("job"), {"PYTHONPATH": f"{ROOT}:{ROOT / 'scripts'}"}
    tiny("llama").save_pretrained(folder / "llama")
    status, output = torchrun(2, "with_trainer.py", folder, "first", **path)
    assert status != 0 and "SIGKILL" in output, output
    assert [own.name for own in (folder / "broken").iterdir()] == ["checkpoint-7"]
    status, output = torchrun(2, "with_trainer.py", folder, "second", **path)
    assert status == 0, output
    first, second = ({k: v for line in own for k, v in line.items()} for own in records(folder))
    return first, second


def test_two_processes_that_are_killed_and_resumed_have_the_losses_of_an_unbroken_run(ranks):
    for rank in ranks:
        assert len(rank["unbroken"]) > 12 and rank["resumed"] == rank["unbroken"]
        assert rank["resumed_weights"] == rank["unbroken_weights"]


@pytest.mark.parametrize("accumulate", [None, 4])
def test_two_processes_give_the_step_of_one_large_batch(ranks, accumulate):
    for rank in ranks:
        found = torch.tensor(rank[f"step {accumulate}"])
        torch.testing.assert_close(found, one_large_step("pairs")[1])


def test_two_processes_evaluate_each_row_once(ranks):
    (batch,) = PairLoader(split := pairs(7), batch_size=7, **STYLE)
    for rank in ranks:
        assert rank["loss"] == pytest.approx(tiny("t5")(**batch).loss.item(), rel=1e-5)
        found = [[id for id in row if id not in (-100, PAD)] for row in rank["labels"]]
        assert found == [[BOS, *row["target"].tolist(), EOS] for row in split]


def test_two_processes_give_metrics_the_inputs_in_the_splits_order(ranks):
    for rank in ranks:
        found = [[id for id in row if id not in (-100, PAD)] for row in rank["inputs"]]
        assert found == [[BOS, *row["source"].tolist(), EOS] for row in pairs(7)]
        assert rank["uneven_rows"] == 5


@pytest.mark.parametrize("loaders_rank", ["found", "stated"])
def test_a_tensor_parallel_group_trains_and_evaluates_as_one_process(ranks, loaders_rank):
    model, (batch,) = tiny("llama"), CausalLoader(texts(15), batch_size=99)
    (loss := model(**batch).loss).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    for rank in ranks:
        found = rank[f"tensor parallel, {loaders_rank}"]
        assert [found["eval_loss"], *found["losses"]] == pytest.approx([loss.item()] * 2, rel=1e-5)
        assert found["rows"] == 15
        torch.testing.assert_close(torch.tensor(found["weights"]), weights(model))


def test_two_processes_refuse_a_loader_that_shares_out_the_rows_otherwise(ranks):
    for number, rank in enumerate(ranks):
        assert "leave distribute out" in rank["unshared"]
        assert f"rank {number} of 2" in rank["global_rank"]
        assert "data-parallel rank is 0 of 1" in rank["global_rank"]
