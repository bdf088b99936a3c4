import pydantic
import pytest

from tunery_workers.slurm import SlurmSettings


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("4h", 14400), ("04:00:00", 14400), ("30:00", 1800), ("2-00:00:00", 172800), ("1-12", 129600), ("1-0:30", 88200)],
)
def test_a_time_is_read_as_slurm_or_tunery_writes_it(text, seconds):
    assert SlurmSettings(time=text).time == seconds


@pytest.mark.parametrize("text", ["USR1@2m", "SIGUSR1@120", "B:USR1@120"])
def test_a_signal_is_read_as_sbatch_takes_it(text):
    assert SlurmSettings(signal=text).signal == ("USR1", 120)


def test_one_option_needs_no_list_and_partitions_may_have_one():
    settings = SlurmSettings(sbatch_options="--exclusive", partition=["a", "b"])
    assert (settings.sbatch_options, settings.partition) == (("--exclusive",), "a,b")


def test_a_studys_data_is_read_in_place_unless_the_manager_is_elsewhere():
    assert SlurmSettings().shared_storage
    assert not SlurmSettings(host="me@login").shared_storage
    assert SlurmSettings(host="me@login", shared_storage=True).shared_storage


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"time": 240}, "240m or 240h"),
        ({"signal": "KILL@1m"}, "one of HUP"),
        ({"signal": "USR1@5m", "time": "5m"}, "before the job starts"),
        ({"signal": "USR1", "reuse": True}, "keep one of them"),
        ({"sbatch_options": ["-p gpu"]}, "long form"),
        ({"sbatch_options": ["--time=5"]}, "use the worker's `time`"),
        ({"sbatch_options": ["--array 1-9"]}, "leave out --array"),
        ({"sbatch_options": "--exclusive --nice=5"}, "an item of a list"),
        ({"folder": "$SCRATCH/tunery"}, "write `folder` out in full"),
        ({"image": "python:3"}, "need `container`"),
    ],
)
def test_a_mistake_is_refused_with_advice(settings, advice):
    with pytest.raises(pydantic.ValidationError, match=advice):
        SlurmSettings(**settings)
