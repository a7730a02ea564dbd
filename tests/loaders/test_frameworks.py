import pytest
from torch.utils.data import DataLoader, DistributedSampler

import loaders
from benchmarks.synthetic import synthetic_artifact
from tests.launching import records, torchrun


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return synthetic_artifact(tmp_path_factory.mktemp("store"), 200)


def run_job(script, artifact, folder):
    status, output = torchrun(2, script, artifact, folder)
    assert status == 0, output
    ranks = records(folder)

    def batches(run, kind="train", epoch=None, key="rows"):
        """Each rank's list of batches, as (epoch, the value of `key`)."""
        return [
            [
                (record["epoch"], record[key])
                for record in rank
                if (record["run"], record["kind"]) == (run, kind)
                and epoch in (None, record["epoch"])
            ]
            for rank in ranks
        ]

    return batches


def all_rows(ranks):
    return sorted(row for rank in ranks for _, rows in rank for row in rows if row >= 0)


@pytest.fixture(scope="module")
def lightning(artifact, tmp_path_factory):
    return run_job("with_lightning.py", artifact, tmp_path_factory.mktemp("lightning"))


@pytest.fixture(scope="module")
def accelerate(artifact, tmp_path_factory):
    return run_job("with_accelerate.py", artifact, tmp_path_factory.mktemp("accelerate"))


def test_a_stock_data_loader_and_sampler_give_the_pair_loaders_batches(artifact):
    train = loaders.load(artifact)["train"]
    seen = []
    for rank in range(2):
        sampler = DistributedSampler(train, 2, rank)
        stock = DataLoader(
            train, 16, sampler=sampler, num_workers=rank, collate_fn=loaders.collate(train)
        )
        ours = loaders.PairLoader(train[list(sampler)], batch_size=16, shuffle=False)
        for batch, expected in zip(stock, ours, strict=True):
            assert batch.keys() == expected.keys()
            assert all(batch[key].equal(expected[key]) for key in expected)
        seen += sampler
    assert sorted(seen) == list(range(200))


@pytest.mark.parametrize("framework", ["lightning", "accelerate"])
def test_a_framework_gives_each_row_once_an_epoch_in_a_new_order(framework, request):
    batches = request.getfixturevalue(framework)
    first, second = (batches("plain", epoch=epoch) for epoch in (0, 1))
    assert all_rows(first) == all_rows(second) == list(range(100))
    assert [len(rank) for rank in first + second] == [5] * 4
    assert all_rows(first[:1]) != all_rows(second[:1])


def test_lightning_validates_on_every_row_after_its_sanity_check(lightning):
    checked_then_whole = [rank[2:] for rank in lightning("plain", "valid", 0)]
    assert all_rows(checked_then_whole) == all_rows(lightning("plain", "valid", 1)) == [*range(21)]


@pytest.mark.parametrize(
    ("checkpoint", "steps"),
    [("step=2", 2), ("step=5", 5), ("step=7", 7), ("epoch=0", 5), ("epoch=1", 10)],
)
def test_lightning_resumes_exactly_from_its_own_checkpoint(lightning, checkpoint, steps):
    assert lightning(checkpoint) == [rank[steps:] for rank in lightning("plain")]


def test_lightning_moves_on_from_an_epoch_that_it_cut_short(lightning):
    for epoch in range(3):
        whole = lightning("plain", epoch=epoch)
        assert lightning("limited", epoch=epoch) == [rank[:2] for rank in whole]


@pytest.mark.parametrize("key", ["rows", "rates", "weight"])
def test_accelerate_resumes_exactly_from_its_own_checkpoint(accelerate, key):
    assert accelerate("resumed", key=key) == [rank[2:] for rank in accelerate("plain", key=key)]


def test_accelerate_updates_at_an_epochs_end_and_its_schedule_lasts_the_run(accelerate):
    for rank in accelerate("plain", key="rates"):
        assert [len(rates) for _, rates in rank] == [0, 1, 0, 1, 1] * 2
        used = [rate for _, rates in rank for rate in rates]
        assert used == pytest.approx([0.1 * (1 - update / 6) for update in range(6)])
    first, second = accelerate("plain", key="weight")
    assert first == second and len({weight for _, weight in first}) == 7
