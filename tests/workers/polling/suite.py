"""What is true of both the OpenPAI and the DLTS worker. A subclass names the kind."""

import base64
import contextlib
import logging
import os
import re
import traceback
from pathlib import Path

import pydantic
import pytest

from tests import rig
from tunery_workers import JobState, RefusedError, SettingsError, WorkerError
from tunery_workers.contract import Bench, WorkerContract
from tunery_workers.transport import retries


def maker(worker_type, platform, **changes):
    settings = worker_type.settings_type(**{**platform.settings(), "poll_interval": 0.01, **changes})
    return lambda context: worker_type(settings, context)


@pytest.fixture
def bench_with(worker_type, platform, tmp_path, monkeypatch):
    """Makes a bench with other settings. The stand-in ends what jobs are left."""
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0)
    with contextlib.ExitStack() as workers:

        def make(**changes):
            def make_worker(context):
                return workers.enter_context(contextlib.closing(maker(worker_type, platform, **changes)(context)))

            return Bench(make_worker, tmp_path, rig.PATIENCE)

        yield make


@pytest.fixture
def bench(bench_with):
    return bench_with()


def follow(bench, job):
    """As the manager does: a job is over once a poll says so, and its log can then be read to the end."""

    def attempt():
        with contextlib.suppress(WorkerError):
            return (status := bench.status(job)).state.ended and (status, bench.log(job))

    return bench.until(attempt, "the job and its log to end")


class SharedFolderContract(WorkerContract):
    patience = rig.PATIENCE
    clock_skew = 1

    @pytest.fixture
    def make_worker(self, worker_type, platform):
        return maker(worker_type, platform, secrets=["API_KEY"])

    @pytest.fixture
    def offered_secret(self, monkeypatch):
        monkeypatch.setenv("API_KEY", "s3cret <&> 'value'")
        return "API_KEY", "s3cret <&> 'value'"

    @pytest.fixture
    def unreachable_worker(self, bench_with, platform):
        worker = bench_with().worker

        def poll():
            try:
                return type(worker).poll(worker)
            finally:
                platform.away = False

        platform.away, worker.poll = True, poll
        return worker


class SharedFolderBehaviour:
    kind = ""
    login = ""
    """The setting that holds the token or password."""
    queue_reason = ""

    def test_100_live_jobs_cost_one_call_a_poll(self, bench, platform):
        platform.full = True
        bench.worker.poll()
        jobs = [bench.job() for _ in range(100)]
        for job in jobs:
            bench.worker.submit(job)
        platform.calls.clear()
        statuses = bench.worker.poll()
        for job in jobs:
            bench.worker.read_log(job.name, "")
        assert len(platform.calls) == 1
        assert [status.state for status in statuses.values()] == [JobState.WAITING] * 100
        assert all("waiting" in status.message and name in status.url for name, status in statuses.items())

    def test_an_ended_job_is_asked_about_once(self, bench, platform):
        bench.run("exit 3")
        bench.job()
        platform.calls.clear()
        bench.worker.poll()
        assert len(platform.calls) == 1

    def test_a_submit_whose_reply_is_dropped_makes_one_job(self, bench, platform):
        platform.faults = [("POST", "drop")]
        assert bench.run("echo once")[1] == b"once\n"
        assert (len(platform.jobs), platform.faults) == (1, [])

    def test_a_submit_that_times_out_makes_one_job(self, bench, bench_with, platform):
        job = bench.job("echo once")
        hasty = bench_with(request_timeout=0.3).new_worker(scope=bench.context.scope)

        def time_out():
            platform.faults = [("POST", "stall")]
            with pytest.raises(WorkerError, match="did not answer"):
                hasty.submit(job)
            return platform.jobs

        rig.until(time_out)
        platform.faults = []
        bench.worker.submit(job)
        assert bench.wait(job).state is JobState.SUCCEEDED
        assert len(platform.jobs) == 1

    def test_a_server_error_is_tried_again_a_few_times(self, bench, platform):
        platform.faults = [("GET", 502)] * 2
        assert bench.worker.poll() == {}
        platform.faults = [("GET", 500)] * 4
        with pytest.raises(WorkerError, match="answered 500"):
            bench.worker.poll()
        assert len(platform.faults) == 1

    def test_a_limit_on_submits_is_waited_out_while_polls_go_on(self, bench, platform):
        platform.faults, platform.retry_after = [("POST", 429)], "3000"
        for _ in range(2):
            with pytest.raises(WorkerError, match="limiting calls"):
                bench.worker.submit(bench.job())
        assert [call.method for call in platform.calls].count("POST") == 1
        assert bench.worker.poll() == {}

    def test_a_rejected_login_is_named_and_read_again(self, bench, platform):
        bench.worker.poll()
        old = platform.secret
        platform.expire_secret()
        with pytest.raises(SettingsError, match=f"rejects the `{self.login}` in the file .*secret"):
            bench.worker.poll()
        platform.secret_file.write_text(platform.secret)
        assert bench.worker.poll() == {}
        assert {old, platform.secret} <= set(bench.worker.secret_values())

    def test_a_missing_login_is_named(self, bench_with):
        bench = bench_with(**{self.login: {"env": "NOT_SET"}})
        bench.worker.render(job := bench.job())
        with pytest.raises(SettingsError, match=f"`{self.login}` has no value; set NOT_SET"):
            bench.worker.verify(job)

    def test_a_login_in_the_settings_is_refused_and_not_quoted(self, bench_with):
        for changes in ({self.login: "hunter2"}, {"url": "https://me:hunter2@cluster.invalid"}):
            with pytest.raises(pydantic.ValidationError) as refusal:
                bench_with(**changes)
            assert "hunter2" not in str(refusal.value)

    def test_the_login_is_in_no_log_error_or_job(self, bench, platform, caplog):
        caplog.set_level(logging.DEBUG)
        job, secret = bench.start(), platform.secret
        seen = [repr(bench.worker.render(job)), repr(bench.status(job)), repr(bench.worker.settings)]
        seen += [call.body.decode() for call in platform.calls]
        for spoil in (
            lambda: platform.faults.extend([("GET", 500)] * 3),
            platform.expire_secret,
            lambda: platform.secret_file.write_text(f"{secret}\nmore"),
            lambda: setattr(platform, "away", True),
        ):
            spoil()
            with pytest.raises(WorkerError) as failure:
                bench.worker.poll()
            seen += traceback.format_exception(failure.value)
            # Test runners and error reporters show each frame's values. The first frame is this test's.
            seen += [repr(frame.f_locals) for frame, _ in traceback.walk_tb(failure.tb.tb_next)]
        assert "HTTP Request" in caplog.text
        assert secret not in "".join([caplog.text, *seen])

    def test_a_restarted_job_waits_again_and_its_log_goes_on(self, bench, platform):
        job = bench.start('if [ -e "$OUT/x" ]; then echo again; else touch "$OUT/x"; printf ready; sleep 600; fi')
        cursor = bench.worker.read_log(job.name, "").cursor
        platform.full = True
        platform.preempt(job.name)
        assert bench.status(job).state is JobState.WAITING
        platform.full = False
        assert bench.wait(job).state is JobState.SUCCEEDED
        assert (bench.log(job, cursor), bench.log(job)) == (b"\nagain\n", b"ready\nagain\n")

    @pytest.mark.parametrize("was_seen_to_end", [False, True])
    def test_a_success_whose_log_cannot_be_read_is_lost_in_time(self, bench_with, platform, was_seen_to_end):
        bench = bench_with(shared=[], folder=str(platform.mount), log_timeout=0.05)
        bench.worker.submit(job := bench.job("echo loss=1"))
        assert not was_seen_to_end or bench.wait(job).state is JobState.SUCCEEDED
        platform.logs_down = True
        status, log = follow(bench, job)
        assert (status.state, log) == (JobState.LOST, b"")
        assert re.search("cannot be read.*502", status.message)

    def test_a_failure_whose_log_cannot_be_read_ends(self, bench_with, platform):
        bench, platform.logs_down = bench_with(shared=[], folder=str(platform.mount), log_timeout=0.05), True
        bench.worker.submit(job := bench.job("exit 3"))
        # Only OpenPAI can tell a crash from an eviction without the log.
        assert follow(bench, job)[0].state is (JobState.FAILED if self.kind == "openpai" else JobState.LOST)

    def test_a_log_that_comes_back_in_time_loses_nothing(self, bench_with, platform):
        bench, platform.logs_down = bench_with(shared=[], folder=str(platform.mount), log_timeout=600), True
        bench.worker.submit(job := bench.job("echo loss=1"))
        bench.until(lambda: not platform.live_jobs(), "the command to end")
        assert {bench.status(job).state for _ in range(5)} == {JobState.RUNNING}
        platform.logs_down = False
        assert (bench.wait(job).state, bench.log(job)) == (JobState.SUCCEEDED, b"loss=1\n")

    def test_a_success_with_no_start_mark_is_lost(self, bench_with, platform):
        bench = bench_with(shared=[], folder=str(platform.mount), log_timeout=0.05)
        bench.worker.submit(job := bench.job("echo loss=1"))
        bench.until(lambda: not platform.live_jobs(), "the command to end")
        for log in platform.folder.glob("pods/*.log"):
            log.write_text(log.read_text().partition("[tunery-")[0])
        status = bench.wait(job)
        assert (status.state, status.exit_code, "no sign" in status.message) == (JobState.LOST, None, True)

    def test_a_job_that_cannot_pull_its_image_is_refused_in_time_and_ended(self, bench_with, platform):
        bench = bench_with(start_timeout=0.05)
        status, log = bench.run(image="unpullable")
        assert (status.state, log) == (JobState.REFUSED, b"")
        assert "cannot pull its image" in status.message
        bench.worker.clean_up(*bench.worker.poll())
        assert (platform.live_jobs(), bench.worker.poll()) == ([], {})

    def test_a_queue_is_no_reason_to_refuse(self, bench_with, platform):
        bench, platform.full = bench_with(start_timeout=0.001), True
        bench.worker.submit(job := bench.job())
        bench.until(lambda: self.queue_reason in bench.status(job).message, "the reason")
        assert {bench.status(job).state for _ in range(5)} == {JobState.WAITING}

    def test_a_new_instance_sees_live_jobs_and_only_open_ended_ones(self, bench):
        bench.run()
        orphan = bench.start()
        assert bench.new_worker(open_jobs=tuple).poll().keys() == {orphan.name}

    def test_the_settings_give_an_image_and_variables(self, bench_with):
        bench = bench_with(env={"A": 1, "B": "worker"})
        assert bench.run('echo "$A $B"', env={"B": "study"})[1] == b"1 study\n"
        with pytest.raises(RefusedError, match="needs an image"):
            bench_with(image="").worker.check(bench.job())

    def test_a_shared_directory_is_used_in_place(self, bench, platform):
        (project := platform.shared / "project").mkdir()
        assert bench.run("pwd", directory=project)[1].decode() == f"{platform.mount}/project\n"
        assert not (platform.shared / "tunery/code").exists()

    def test_another_directory_is_copied_once_for_each_content(self, bench, platform, tmp_path):
        (project := tmp_path / "project").mkdir()
        bench.worker.check(bench.job(directory=project))
        assert not any(platform.shared.iterdir())
        for text in ("one", "one", "two"):
            (project / "data").write_text(text)
            assert bench.run("cat data", directory=project)[1] == text.encode()
        assert len(list((platform.shared / "tunery/code").iterdir())) == 2

    def test_with_nothing_shared_a_small_directory_travels(self, bench_with, platform, tmp_path):
        bench = bench_with(shared=[], folder=str(tmp_path / "on the cluster"))
        (project := tmp_path / "project").mkdir()
        (project / "data").write_bytes(data := os.urandom(47 << 10))
        assert bench.run("base64 data", directory=project)[1] == base64.encodebytes(data)
        (project / "more").write_bytes(os.urandom(2 << 10))
        with pytest.raises(RefusedError, match=r"\.tuneryignore, or give the worker a `shared` folder") as refusal:
            bench.worker.check(bench.job(directory=project))
        assert refusal.value.setting == "directory"

    def test_outputs_are_on_the_shared_folder_or_else_there_is_a_warning(self, bench, bench_with, platform):
        assert bench.worker.check(bench.job()) == []
        assert bench.worker.output_location("s/1") == str(platform.shared / "tunery/outputs/s/1")
        bare = bench_with(shared=[], **({"storages": []} if self.kind == "openpai" else {}))
        assert "outputs are lost" in bare.worker.check(bare.job())[0]
        assert bare.worker.output_location("s/1") is None

    def test_an_output_folder_is_as_open_as_the_shared_one(self, bench, platform):
        platform.shared.chmod(0o777)
        bench.worker.submit(job := bench.job())
        assert os.stat(bench.worker.output_location(job.outputs)).st_mode & 0o777 == 0o777

    def test_a_shared_folder_that_is_not_mounted_is_named(self, bench_with, tmp_path):
        bench = bench_with(shared=[{"manager": tmp_path / "absent", "job": "/mnt/nfs"}])
        for call in (bench.worker.verify, bench.worker.submit):
            with pytest.raises(SettingsError, match="absent, in `shared`"):
                call(bench.job())

    @pytest.fixture
    def database(self, home):
        return f"sqlite:///{home}/tunery.db"

    def test_a_study_runs_and_the_login_is_stored_nowhere(self, platform, home, start_manager, connect):
        client = connect(start_manager({"workers": {"far": {"kind": self.kind, **platform.settings()}}}))
        study = client.create_study(rig.managed("env | grep JOB_; echo loss={{ x }}", 2, run={"workers": ["far"]}))
        study.wait()
        trials = study.list_trials()
        assert [trial.metrics["loss"] for trial in trials] == [trial.parameters["x"] for trial in trials]
        assert (len(trials), platform.live_jobs()) == (2, [])
        assert not [
            path for path in home.rglob("*") if path.is_file() and platform.secret.encode() in path.read_bytes()
        ]

    def test_trials_on_a_shared_folder_each_have_their_own_files(self, platform, start_manager, connect, tmp_path):
        settings = platform.settings()
        project = rig.write_files(Path(settings["shared"][0]["manager"], "project"), {"metrics.log": "loss=9\n"})
        rig.write_files(project, {".gitignore": "data\n", "data": "1"})
        script = "echo x >> state; [ $(wc -l < state) = 2 ] && echo loss=$(($TUNERY_TRIAL * $(cat data))) > metrics.log"
        run, metrics = (
            {"workers": ["far"], "directory": str(project), "retries": 1},
            {"source": "file", "path": "*.log"},
        )
        client = connect(start_manager({"workers": {"far": {"kind": self.kind, **settings}}}))
        study = client.create_study(rig.managed(script, 2, {"parallel": 2}, run, metrics=metrics)).wait()
        assert [[point.value for point in trial.metric_log()] for trial in study.list_trials()] == [[1], [2]]
        assert [each.path for each in study.best_trial().list_outputs()] == ["metrics.log", "state"]
        assert study.best_trial().environment().image == settings["image"]
        assert sorted(os.listdir(project)) == [".gitignore", "data", "metrics.log"]
