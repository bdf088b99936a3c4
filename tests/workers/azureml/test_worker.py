import dataclasses
import json
import subprocess

import pytest

from tests import rig
from tunery_workers import JobState, RefusedError, SettingsError, WorkerError
from tunery_workers.azureml.job import AzureMlJob

PUT = "PUT W/jobs/.*"
LIST = "GET W/jobs"


def test_a_directory_is_uploaded_once_for_each_version(bench, azure, tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    (folder / "home").mkdir()
    monkeypatch.setenv("TUNERY_HOME", str(folder / "home"))
    for name, text in {"home/token": "t", "big.bin": "b", ".tuneryignore": "*.bin", "run": "#!/bin/sh\nls -A"}.items():
        (folder / name).write_text(text)
    (folder / ".env").touch()
    (folder / "run").chmod(0o700)
    assert bench.run("./run; stat -c %a run", directory=folder)[1].split() == [b".tuneryignore", b"run", b"700"]
    bench.restart()
    bench.run(directory=folder)
    assert azure.count("PUT account/.*") == 1
    (folder / "new").touch()
    assert b"new" in bench.run("./run", directory=folder)[1]
    bench.run(directory=folder, workdir="/usr")
    assert azure.count("PUT account/.*") == 2
    first, second, third, fourth = (run.properties.get("codeId") for run in azure.jobs.values())
    assert (first == second != third, fourth) == (True, None)


def test_the_settings_reach_the_job_and_the_managers_repository_does_not(bench_with, azure, tmp_path, monkeypatch):
    subprocess.run("git init -q; git remote add origin ../private.git", shell=True, cwd=tmp_path, check=True)
    monkeypatch.chdir(tmp_path)
    bench = bench_with(instance_type="big", experiment="tuning", env={"A": "worker", "B": "worker"})
    status, log = bench.run('echo "$A $B"', env={"B": "job"}, image="plain:2", timeout=60)
    (run,) = azure.jobs.values()
    assert log == b"worker job\n"
    assert status.url == f"{azure.url}/studio/runs/{run.name}?wsid=space"
    assert not run.properties.get("properties")
    assert "private.git" not in json.dumps(run.properties)
    assert (run.properties["experimentName"], run.properties["resources"]["instanceType"]) == ("tuning", "big")
    assert run.properties["limits"]["timeout"] == "PT31M"
    assert azure.count("PUT W/environments/.*") == 1


def test_a_poll_costs_one_list_call_and_its_pages(bench, azure):
    running = bench.start()
    bench.run()
    azure.full = True
    queued = [bench.job() for _ in range(3)]
    for job in queued:
        bench.worker.submit(job)
    for azure.page_size, pages in ((50, 1), (2, 3)):
        azure.requests.clear()
        statuses = bench.worker.poll()
        assert azure.requests == [LIST] * pages
        assert len(statuses) == 5
    assert statuses[running.name].state is JobState.RUNNING


def test_a_job_that_the_list_lacks_is_reported_until_it_is_gone(bench, azure, monkeypatch):
    azure.full, job = True, bench.job()
    azure.unlisted.add(job.name)
    bench.worker.submit(job)
    assert bench.status(job).state is JobState.WAITING
    monkeypatch.setattr("tunery_workers.polling.worker.LIST_LAG", 0)
    assert bench.status(job).state is JobState.WAITING
    del azure.jobs[job.name]
    assert bench.worker.poll() == {}


def test_clean_up_archives(bench, azure):
    bench.run()
    (name,) = azure.live_jobs()
    bench.worker.clean_up(name)
    assert (azure.live_jobs(), azure.count(PUT)) == ([], 1)


def test_a_submit_whose_reply_is_lost_makes_one_job(bench, azure):
    job = bench.job()
    azure.fail(PUT, "drop")
    bench.worker.submit(job)
    bench.new_worker().submit(job)
    assert bench.wait(job).state is JobState.SUCCEEDED
    assert (azure.count(PUT), azure.jobs[job.name].starts) == (1, 1)


def test_a_passing_fault_is_retried_and_a_long_pause_is_kept(bench, azure):
    azure.fail(LIST, 503)
    assert bench.worker.poll() == {}
    azure.fail(LIST, 429, headers={"Retry-After": "300"})
    for words in ("429", "pause"):
        with pytest.raises(WorkerError, match=words):
            bench.worker.poll()
    assert azure.count(LIST) == 3


def test_a_call_that_hangs_times_out(bench_with, azure):
    azure.fail(LIST, "hang", times=3)
    with pytest.raises(WorkerError, match="timed out"):
        bench_with(request_timeout=0.2).worker.poll()


def test_jobs_live_on_while_azure_is_away(bench, azure):
    job = bench.start()
    azure.away = True
    with pytest.raises(WorkerError, match="cannot list jobs"):
        bench.worker.poll()
    azure.away = False
    assert bench.status(job).state is JobState.RUNNING


def test_a_full_quota_waits_and_a_missing_compute_is_refused(bench, bench_with, azure):
    azure.fail(PUT, 400, message="The quota of cores is used up")
    with pytest.raises(WorkerError, match="quota") as failure:
        bench.worker.submit(bench.job())
    assert not isinstance(failure.value, RefusedError)
    with pytest.raises(RefusedError, match="Unknown compute target 'gpu'"):
        bench_with(compute="gpu").worker.submit(bench.job())


@pytest.mark.parametrize("setting", ["workspace", "compute", "datastore"])
def test_verify_names_the_wrong_setting(bench_with, setting):
    bench = bench_with(**{setting: "other"})
    with pytest.raises(SettingsError, match=f"no {setting} `other`"):
        bench.worker.verify(bench.job())


def test_a_serverless_job_names_no_compute(bench_with, azure):
    bench = bench_with(compute="serverless", instance_type="big")
    bench.worker.verify(bench.job())
    assert bench.run()[0].state is JobState.SUCCEEDED
    assert not any(run.properties.get("computeId") for run in azure.jobs.values())


def test_verify_only_reads(bench, azure):
    bench.worker.verify(bench.job())
    assert azure.requests == [
        "GET W",
        "GET W/computes/cpu",
        "GET W/datastores/store",
        "GET W/environments/plain/versions/1",
    ]


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("plain:1", "/environments/plain/versions/1"),
        ("azureml:plain:1", "/environments/plain/versions/1"),
        ("plain@latest", "/environments/plain/versions/2"),
        ("AzureML-curated@latest", "azureml:AzureML-curated@latest"),
        ("azureml://registries/r/environments/e/versions/3", "azureml://registries/r/environments/e/versions/3"),
    ],
)
def test_a_job_runs_in_a_named_environment(bench_with, azure, given, sent):
    bench = bench_with(environment=given)
    bench.worker.verify(job := bench.job())
    bench.worker.submit(job)
    assert bench.wait(job).state is JobState.SUCCEEDED
    assert azure.jobs[job.name].properties["environmentId"].endswith(sent)


@pytest.mark.parametrize("given", ["other:1", "plain:3", "other@latest", "empty@latest", "plain@newest"])
def test_verify_names_a_missing_environment_unless_the_job_has_an_image(bench_with, azure, given):
    bench, azure.environments["empty"] = bench_with(environment=given), []
    with pytest.raises(SettingsError, match=f"no environment `{given}`"):
        bench.worker.verify(bench.job())
    bench.worker.verify(bench.job(image="plain"))


def test_numbers_and_booleans_in_env_go_as_text(bench_with):
    assert bench_with(env={"A": 4, "B": 0.5, "C": True}).run('echo "$A $B $C"')[1] == b"4 0.5 true\n"


def test_a_waiting_job_says_why_and_a_failed_build_is_refused(bench, azure, monkeypatch):
    monkeypatch.setattr(AzureMlJob, "wait_reason_interval", 0)
    azure.full, job = True, bench.job()
    bench.worker.submit(job)
    azure.jobs[job.name].warnings = [{"message": "No cores are free"}]
    assert bench.status(job).message == "waiting for a node: No cores are free"
    azure.end(job.name, "UserError", "Image build failed.\nSee the log.")
    status = bench.status(job)
    assert (status.state, status.message) == (JobState.REFUSED, "Image build failed. See the log.")


def test_a_preempted_job_is_lost(bench_with, azure):
    bench = bench_with(log_timeout=0.01)
    job = bench.start()
    azure.preempt(job.name)
    assert bench.wait(job).state is JobState.LOST
    assert bench.log(job) == b"ready\n"


def test_without_a_datastore_outputs_end_with_the_job(bench, bench_with):
    job = bench.job()
    assert bench.worker.check(job) == []
    assert bench.worker.output_location("s/1") == "azureml://datastores/store/paths/tunery/s/1/"
    bench = bench_with(datastore=None)
    assert "datastore" in bench.worker.check(job)[0]
    assert bench.worker.output_location("s/1") is None
    assert bench.run('touch "$OUT/file"')[0].state is JobState.SUCCEEDED


def test_check_refuses_a_job_with_no_image_or_too_large_a_directory(bench_with, tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "data").write_text("x" * 2000)
    bench = bench_with(environment=None, directory_limit="1Ki")
    job = bench.job(directory=folder)
    for each, setting in ((job, "image"), (dataclasses.replace(job, image="plain"), "directory")):
        with pytest.raises(RefusedError) as refusal:
            bench.worker.check(each)
        assert refusal.value.setting == setting


@rig.on_sqlite
def test_what_is_written_by_a_relative_path_is_kept_in_the_datastore(azure, start_manager, connect, tmp_path):
    client = connect(
        start_manager({"workers": {"far": {"kind": "azureml", **azure.settings(), "poll_interval": 0.05}}})
    )
    project = rig.write_files(tmp_path / "project", {"train.sh": "echo loss=1 | tee model"})
    study = client.create_study(rig.managed(["sh", "train.sh"], run={"workers": ["far"], "directory": str(project)}))
    assert [each.path for each in study.wait().best_trial().list_outputs()] == ["model"]
