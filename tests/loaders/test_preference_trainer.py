"""`loaders.trainer` on preferences, each of which weighs the same."""

import pytest
import torch

import loaders
from loaders import InputError, PreferenceLoader
from loaders.trainer import Trainer
from tests.building import build_in
from tests.chats import jsonl
from tests.loaders.making import plain
from tests.loaders.tiny_models import arguments, losses, tiny, weights
from tests.preferences import pair_votes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    rows = [{"source": f"s{n}", "good": f"g{n} " * (1 + n), "bad": f"b{n} x"} for n in range(7)]
    store = build_in(tmp_path_factory.mktemp("votes"), pair_votes(), {"train.jsonl": jsonl(rows)})
    return loaders.load(store / "dpo")["train"]


def each_loss(model, batch):
    ids, is_answer = batch["input_ids"], batch["completion_mask"][:, 1:]
    logits = model(ids, attention_mask=batch["attention_mask"]).logits[:, :-1]
    scores = logits.log_softmax(-1).gather(-1, ids[:, 1:, None]).squeeze(-1)
    chosen, rejected = (scores * is_answer).sum(1).chunk(2)
    return -torch.nn.functional.logsigmoid(0.1 * (chosen - rejected))


class Ranking(Trainer):
    def preference_losses(self, model, batch):
        self.seen = [*getattr(self, "seen", []), plain(batch)]
        return each_loss(model, batch)


def whole(split):
    return PreferenceLoader(split, batch_size=99, shuffle=False).peek()


@pytest.mark.parametrize("accumulate", [None, 4])
def test_accumulated_batches_give_the_step_of_one_large_batch(split, tmp_path, accumulate):
    args = arguments(tmp_path, num_train_epochs=1, gradient_accumulation_steps=4)
    loader = PreferenceLoader(split, batch_size=2, accumulate=accumulate)
    (trainer := Ranking(tiny("llama"), args, train_dataset=loader)).train()
    (loss := each_loss(model := tiny("llama"), whole(split)).mean()).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert losses(trainer) == [pytest.approx(loss.item(), rel=1e-5)]
    torch.testing.assert_close(weights(trainer.model), weights(model))


def test_an_evaluation_gives_each_loss_in_the_splits_order_and_their_mean(split, tmp_path):
    trainer = Ranking(model := tiny("llama"), arguments(tmp_path))
    found = trainer.predict(PreferenceLoader(split, batch_size=3))
    expected = each_loss(model, whole(split)).detach()
    torch.testing.assert_close(torch.from_numpy(found.predictions), expected)
    assert found.metrics["test_loss"] == pytest.approx(expected.mean().item(), rel=1e-5)


def test_a_checkpoint_resumes_at_the_next_batch(split, tmp_path):
    def trainer():
        args = arguments(tmp_path, max_steps=6, save_strategy="steps", save_steps=3)
        return Ranking(tiny("llama"), args, train_dataset=PreferenceLoader(split, batch_size=2))

    (unbroken := trainer()).train()
    (resumed := trainer()).train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    assert resumed.seen == unbroken.seen[3:]


class Averaging(Trainer):
    def preference_losses(self, model, batch):
        return each_loss(model, batch).mean()


@pytest.mark.parametrize(
    ("kind", "message"), [(Trainer, "define preference_losses"), (Averaging, "one loss for each")]
)
def test_a_trainer_without_a_loss_for_each_preference_is_refused(split, tmp_path, kind, message):
    loader = PreferenceLoader(split, batch_size=2)
    with pytest.raises(InputError, match=message):
        kind(tiny("llama"), arguments(tmp_path, max_steps=1), train_dataset=loader).train()
