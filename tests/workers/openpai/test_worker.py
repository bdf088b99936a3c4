import pydantic
import pytest

from tests.workers.polling.suite import SharedFolderBehaviour
from tunery_workers import JobState, Resources, SettingsError, portable
from tunery_workers.openpai import api
from tunery_workers.openpai.status import listed_job, of_failure


class TestOpenPai(SharedFolderBehaviour):
    kind, login, queue_reason = "openpai", "token", "0/2 nodes"


def test_the_request_has_the_settings_and_whole_resources(bench_with, platform):
    bench = bench_with(priority="oppo", shared_memory="1Gi")
    bench.worker.verify(job := bench.job(resources=Resources(cpu=1.5, gpu=2)))
    bench.worker.submit(job)
    protocol = platform.job(job.name).protocol
    assert protocol == bench.worker.render(job)
    role = protocol["taskRoles"]["main"]
    assert role["resourcePerInstance"] == {"cpu": 2, "memoryMB": 4096, "gpu": 2}
    assert role["extraContainerOptions"] == {"shmMB": 1024}
    assert protocol["extras"] == {
        "storages": [{"name": "nfs", "mountPath": str(platform.mount)}],
        "hivedScheduler": {"jobPriorityClass": "oppo"},
    }
    assert bench.status(job).url == f"{platform.url}/job-detail.html?username=alice&jobName={protocol['name']}"


def test_outputs_go_to_a_storage_that_the_manager_does_not_see(bench_with):
    assert bench_with(shared=[], storages=["nfs"]).worker.output_location("s/1") == "/mnt/nfs/tunery/outputs/s/1"


def test_other_users_cannot_read_secrets(bench, platform):
    bench.worker.submit(job := bench.job(private_env={"KEY": "value"}))
    assert portable.seal({"KEY": "value"}) not in platform.job(job.name).text


@pytest.mark.parametrize(
    ("changes", "text"),
    [({"virtual_cluster": "other"}, "no virtual cluster `other`"), ({"storages": ["nsf"]}, "no storage `nsf`.*nfs")],
)
def test_a_wrong_setting_is_named(bench_with, changes, text):
    bench = bench_with(**changes)
    with pytest.raises(SettingsError, match=text):
        bench.worker.verify(bench.job())
    with pytest.raises(SettingsError, match="check `virtual_cluster` and `storages`"):
        bench.worker.submit(bench.job())


@pytest.mark.parametrize(("code", "state"), [(-1202, JobState.LOST), (-1200, JobState.FAILED)])
def test_the_platforms_faults_are_told_from_the_users(bench, platform, code, state):
    platform.end((job := bench.start()).name, code)
    assert bench.wait(job).state is state


@pytest.mark.parametrize("code", [130, 131, 137, 143])
def test_a_programs_exit_code_is_not_taken_for_the_platforms_fault(bench, platform, code):
    status, _ = bench.run(f'mkdir "$OUT/once" || exit 0; exit {code}')
    assert (status.state, status.exit_code) == (JobState.FAILED, code)


def test_a_job_that_is_signalled_from_outside_is_restarted(bench, platform):
    job = bench.start('mkdir "$OUT/once" || exit 0; echo ready; exec sleep 600')
    with platform.lock:
        platform.job(job.name).container.terminate()
    assert bench.wait(job).state is JobState.SUCCEEDED


def test_another_tasks_failure_is_not_given_the_firsts_exit_code(bench, platform):
    platform.full = True
    bench.worker.submit(job := bench.job("exit 143"))
    platform.job(job.name).culprit, platform.full = 1, False
    status = bench.wait(job)
    assert (status.state, status.exit_code) == (JobState.FAILED, None)
    assert "instance 1 of the role main" in status.message


def test_an_image_that_does_not_exist_is_refused(bench):
    assert bench.run(image="missing")[0].state is JobState.REFUSED


@pytest.mark.parametrize(
    ("code", "kind", "own", "state"),
    [
        (255, "UNKNOWN_FAILURE", 7, JobState.FAILED),
        (226, "USER_FAILURE", 1, JobState.FAILED),
        (-1201, "UNKNOWN_FAILURE", None, JobState.LOST),
        (-230, "USER_STOP", None, JobState.LOST),
    ],
)
def test_the_exit_code_is_the_programs(code, kind, own, state):
    listed = listed_job({"state": "FAILED", "appExitCode": code}, "")
    detail = {"appExitSpec": {"type": kind}, "appExitMessages": {"runtime": {"originUserExitCode": own}}}
    status = of_failure(listed, detail, "main", 0)
    assert (status.state, status.exit_code) == (state, own)


def test_live_jobs_past_a_page_and_ended_ones_off_it_are_found(bench, platform, monkeypatch):
    ended = bench.job()
    bench.worker.submit(ended)
    bench.wait(ended)
    for _ in range(3):
        bench.run()
    platform.full = True
    for job in (live := [bench.job() for _ in range(5)]):
        bench.worker.submit(job)
    monkeypatch.setattr(api, "PAGE", 1)
    assert bench.new_worker(open_jobs=lambda: [ended.name]).poll().keys() == {job.name for job in (ended, *live)}


def test_an_old_release_runs_jobs_and_hides_none_that_still_runs(bench, platform, monkeypatch):
    platform.release = (1, 4)
    bench.worker.verify(bench.job())
    old = bench.start()
    for _ in range(2):
        assert bench.run("echo loss=1")[1] == b"loss=1\n"
    monkeypatch.setattr(api, "PAGE", 1)
    worker = bench.new_worker(open_jobs=list)
    assert [worker.poll().keys() for _ in range(2)] == [{old.name}] * 2


def test_a_release_that_serves_no_logs_is_refused(bench, platform):
    platform.release = (1, 3)
    with pytest.raises(SettingsError, match=r"needs v1\.4 or later"):
        bench.worker.verify(bench.job())


def test_the_user_is_always_the_tokens_owner(bench, bench_with, platform):
    with pytest.raises(pydantic.ValidationError, match="user"):
        bench_with(user="bob")
    bench.worker.poll()
    assert platform.calls[-1].query["username"] == "alice"
    platform.expire_secret("bob")
    platform.secret_file.write_text(platform.secret)
    for _ in range(2):
        bench.worker.poll()
    assert platform.calls[-1].query["username"] == "bob"
