"""What only AdaptDL does, against its own controller, webhook and checkpoint code."""

import pytest

from tests.cluster.access import first_trial, folder_of, study
from tests.rig import until
from tunery.errors import InvalidArgumentError

pytestmark = pytest.mark.usefixtures("adaptdl")

# It saves the one state that every program on `adaptdl.torch` has.
COUNTS_ITS_RUNS = """
from adaptdl import checkpoint

class Runs(checkpoint.State):
    count = 0
    def save(self, file): file.write(b"%d" % self.count)
    def load(self, file): self.count = int(file.read())

checkpoint.load_state(runs := Runs("adaptdl-metrics"))
runs.count += 1
checkpoint.save_all_states()
print(f"loss={runs.count}")
exit(runs.count < 2)
"""


def test_a_rescale_neither_fails_nor_loses_nor_repeats_a_point(client_of, adaptdl, cluster, volume):
    # Like the adaptdl library, it saves on SIGTERM and exits 143. Its checkpoint lags, so some steps come again.
    script = """
    cd $ADAPTDL_CHECKPOINT_PATH; step=$(cat saved 2>/dev/null || echo 0); echo "group $ADAPTDL_NUM_RESTARTS"
    trap 'stop=1' TERM
    until [ -e gate ]; do
        step=$((step + 1)); echo "step=$step loss=$step"; sleep 0.05
        if [ -n "$stop" ]; then [ $ADAPTDL_REPLICA_RANK != 0 ] || echo $((step - 2)) > saved; exit 143; fi
    done
    """
    client = client_of("adaptdl", storage={"claim": volume[0]})
    running = client.create_study(study(script, run={"replicas": {"min": 1, "max": 2}}))
    trial = first_trial(running, lambda trial: (trial.step or 0) > 5)
    (job,) = [
        each["metadata"]["name"] for each in cluster.list("adaptdljobs") if each["metadata"]["name"].startswith("s-")
    ]
    adaptdl.allocate(job, 0)
    until(lambda: "AdaptDL has given it no replicas" in trial.refresh().message)
    for group, replicas in (1, 2), (2, 1):
        adaptdl.allocate(job, replicas)
        until(lambda group=group: trial.logs().partition(f"group {group}")[2].count("step=") > 5)
    (folder_of(trial, volume) / "gate").touch()
    assert (trial.wait().state, trial.run_number) == ("succeeded", 1)
    steps = [point.step for point in trial.metric_log("loss")]
    assert steps == list(range(1, int(trial.metrics["loss"]) + 1))
    assert trial.logs().count("step=") == len(steps) + 4


def test_adaptdl_keeps_the_last_line_of_a_job_that_ends_while_no_manager_looks(bench_of, cluster, volume):
    bench = bench_of("adaptdl", storage={"claim": volume[0]})
    bench.worker.submit(job := bench.job("echo loss=1"))
    bench.worker.close()
    until(lambda: "terminated" in str(cluster.list("pods", f"adaptdl/job={job.name}")))
    bench.restart()
    assert (bench.wait(job).exit_code, bench.log(job)) == (0, b"loss=1\n")


def test_a_second_run_resumes_from_the_librarys_checkpoint_and_can_replace_it(client_of, adaptdl, volume):
    volumes = [{"mount_path": path, "read_only": True, "hostPath": {"path": path}} for path in adaptdl.folders]
    client = client_of("adaptdl", storage={"claim": volume[0]}, volumes=volumes)
    trial = client.create_study(study([adaptdl.python, "-c", COUNTS_ITS_RUNS], run={"retries": 1})).wait().get_trial(1)
    assert (trial.state, trial.run_number, trial.metrics) == ("succeeded", 2, {"loss": 2}), trial.logs()
    assert [path.read_text() for path in folder_of(trial, volume).glob("*checkpoint*/*")] == ["2"]


def test_what_its_webhook_refuses_refuses_the_study(client_of):
    container = {"name": "main", "command": ["true"], "ports": [{"containerPort": 70000}]}
    spec = {"template": {"spec": {"containers": [container]}}}
    template = {"apiVersion": "adaptdl.petuum.com/v1", "kind": "AdaptDLJob", "spec": spec}
    with pytest.raises(InvalidArgumentError, match=r"denied the request: .*containerPort: Invalid value: 70000"):
        client_of("adaptdl").create_study(study(run={"template": template}))
