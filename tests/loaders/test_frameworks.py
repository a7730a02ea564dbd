"""Lightning and Accelerate, each in one job of two ranks."""

import pytest

from benchmarks.synthetic import synthetic_artifact
from tests.building import ROOT
from tests.launching import records, torchrun

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return synthetic_artifact(tmp_path_factory.mktemp("store"), 200)


def run_job(script, artifact, folder):
    status, output = torchrun(2, script, artifact, folder, PYTHONPATH=f"{ROOT}:{ROOT / 'scripts'}")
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
    for rank in lightning("whole", "valid"):
        assert all_rows([rank[2:]]) == [*range(21)]


@pytest.mark.parametrize("habit", ["plain", "set_epoch", "look", "module"])
@pytest.mark.parametrize(
    ("checkpoint", "steps"),
    [("step=2", 2), ("step=4", 4), ("step=5", 5), ("step=7", 7), ("epoch=0", 5), ("epoch=1", 10)],
)
def test_lightning_resumes_exactly_from_its_own_checkpoint(lightning, checkpoint, steps, habit):
    resumed = lightning(f"{habit} from {checkpoint}")
    assert resumed == [rank[steps:] for rank in lightning("plain")]


def without_epochs(ranks):
    return [[rows for _, rows in rank] for rank in ranks]


@pytest.mark.parametrize("habit", ["plain", "look", "module"])
@pytest.mark.parametrize(("limit", "steps"), [(1, 6), (2, 10)])
def test_lightning_goes_on_from_an_epoch_that_it_cut_short(lightning, limit, steps, habit):
    """The loader's epochs have five steps, so with a limit of 2 every third loop has one."""
    limited = lightning(f"{habit}, limit {limit}")
    assert without_epochs(limited) == [rank[:steps] for rank in without_epochs(lightning("plain"))]
    assert lightning(f"module, limit {limit}, resumed") == [rank[2 * limit :] for rank in limited]


def test_set_epoch_starts_a_new_epoch_after_one_that_lightning_cut_short(lightning):
    for epoch in range(3):
        whole = lightning("plain", epoch=epoch)
        assert lightning("set_epoch, limit 2", epoch=epoch) == [rank[:2] for rank in whole]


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
