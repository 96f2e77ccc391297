"""The real trainers on two ranks. Imports take long, so two jobs in trainers/ run all cases and save what they saw."""

import json
import re
import sys

import pytest

from tests import programs, sets

pytestmark = pytest.mark.frameworks

JOBS = programs.ROOT / "tests/torch/trainers"
TORCHRUN = [
    programs.BIN / "torchrun",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]
OFFLINE = {
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}

RESUMING = [
    *("lightning_loader", "lightning_sampler", "lightning_sampler_with_workers"),
    *("lightning_scheduled_loader", "lightning_scheduled_sampler"),
    *("lightning_stateless_dataloader", "lightning_unsharded_sampler"),
    *("accelerate_loader", "accelerate_sampler", "accelerate_unsharded_sampler", "accelerate_state"),
    *("accelerate_state_with_sampler", "accelerate_state_of_last_batch", "accelerate_grouped"),
    *("trainer_loader", "trainer_sampler", "trainer_dataset", "torchdata_sampler", "timm_transform"),
]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """For a case's name, its result on each rank."""
    results = {}

    def of_case(case):
        if case not in results:
            folder = tmp_path_factory.mktemp("job")
            sets.write_zip(folder / "set.zip", sets.tree(24))
            command = [*TORCHRUN, "--nproc-per-node=2", JOBS / "with_torchrun.py"]
            if case.startswith("lightning"):
                command = [sys.executable, JOBS / "with_lightning.py"]
            results.update(dict.fromkeys(re.findall(r"^def (\w+)", command[-1].read_text(), re.MULTILINE)))
            programs.run(
                *command,
                cwd=folder,
                PYTHONPATH=f"{programs.PYTHONPATH}:{programs.ROOT / 'examples'}",
                **OFFLINE,
            )
            ranks = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]
            results.update({name: [rank[name] for rank in ranks] for name in ranks[0]})
        return results[case] or pytest.fail("the job failed in an earlier test")

    return of_case


def samples_of(ranks, epoch):
    return [i for rank in ranks for number, batch, *_ in rank["steps"] if number == epoch for i in batch]


@pytest.mark.parametrize("case", [*RESUMING, "timm_create_loader"])
def test_an_epoch_holds_each_sample_once_and_epochs_differ(seen, case):
    epochs = [samples_of(seen(case), epoch) for epoch in range(3)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(24))] * 3
    assert len(set(map(tuple, epochs))) == 3
    assert [rank["warnings"] for rank in seen(case)] == [[], []]


@pytest.mark.parametrize("case", RESUMING)
def test_a_resumed_run_sees_what_an_unbroken_one_sees(seen, case):
    for rank in seen(case):
        assert rank["resumed"]
        assert rank["resumed"] == {done: rank["steps"][int(done) :] for done in rank["resumed"]}


@pytest.mark.parametrize("case", [case for case in RESUMING if "accelerate_state" not in case])
def test_validation_on_an_uneven_count_equals_one_ranks(seen, case):
    for rank in seen(case):
        if "gathered" in rank:
            assert rank["gathered"] == list(range(21))
        else:
            assert rank["means"] == pytest.approx([10] * max(len(rank["means"]), 1))


def test_accelerate_accumulates_up_to_the_last_batch(seen):
    assert [rank["synced"] for rank in seen("accelerate_loader")] == [[False, False, True, True]] * 2


def test_a_validation_loader_that_accelerate_has_not_prepared_warns(seen):
    (warning,) = seen("accelerate_unprepared")[0]["warnings"]
    assert "accelerator.prepare" in warning


@pytest.mark.parametrize("case", ["accelerate_unprepared", "lightning_unsharded_loader"])
def test_a_loader_that_nobody_shards_refuses_to_shuffle(seen, case):
    assert all("distributed=True" in rank["error"] for rank in seen(case))


def test_accelerates_options_that_cannot_take_effect_are_refused(seen):
    split, skipped = seen("accelerate_refusals")[0]["errors"]
    assert "divide batch_size" in split
    assert "Leave out skip_first_batches" in skipped


@pytest.mark.parametrize("size", ["2", "4", "12"])
def test_lightning_resumes_with_another_batch_size_and_validates(seen, size):
    before = [{"steps": rank["steps"][:6]} for rank in seen("lightning_loader")]
    after = [rank["sizes"][size] for rank in seen("lightning_other_batch_size")]
    assert [sorted(samples_of(before + after, epoch)) for epoch in range(3)] == [list(range(24))] * 3
    assert after[0]["means"] == pytest.approx([10, 10])


def test_where_lightnings_count_cannot_be_corrected_resuming_is_refused(seen):
    assert "checkpoint's batch size" in seen("lightning_other_batch_size_with_a_limit")[0]["error"]


@pytest.mark.parametrize(
    "case",
    ["lightning_logged_number", "lightning_logged_number_with_sampler", "lightning_collective_in_validation"],
)
def test_lightnings_mean_over_unequal_shares_is_exact(seen, case):
    assert seen(case)[0]["means"] == pytest.approx([10] * 3)


def test_the_length_shrinks_once_lightning_starts_its_ranks_and_its_estimate_is_right(seen):
    assert seen("lightning_length")[0]["lengths"] == [8, 3 * 4]


def test_the_trainer_example_follows_the_seeds_and_predicts(seen):
    for rank in seen("trainer_loader"):
        assert rank["seeded"][0] == rank["seeded"][1] != rank["steps"]
        assert rank["predicted"] == list(range(21))


def test_ranks_from_lightnings_launcher_share_the_node(seen):
    assert [rank["on_node"] for rank in seen("lightning_loader")] == [2, 2]


def test_the_examples_learn_and_resume(tmp_path):
    """In one process, for the sake of the imports."""
    program = """
        import runpy, sys
        examples, sys.argv[1:] = sys.argv[1], ["set.zip"]
        sys.path.insert(0, examples)
        for name in ("torchdata", "timm", "lightning", "accelerate", "transformers"):
            for _ in range(1 if name == "timm" else 2):  # the second run finds the first one's checkpoint
                runpy.run_path(f"{examples}/train_{name}.py", run_name="__main__")
    """
    sets.write_zip(tmp_path / "set.zip", sets.learnable())
    out = programs.python(tmp_path, program, programs.ROOT / "examples", cwd=tmp_path, **OFFLINE).stdout
    assert [float(value) > 0.9 for value in re.findall(r"final accuracy (\S+)", out)] == [True] * 9
