import json

import pytest

from tests import rig
from tunery.v1 import spec_pb2
from tunery.values import encode
from tunery_server.templates import ManifestTemplate
from tunery_workers import JobState, RefusedError, Template
from tunery_workers.contract import AWKWARD

JOB = """
protocolVersion: 2
name: mine
type: job
prerequisites: [{type: dockerimage, name: own, uri: stand-in}]
parameters: {rate: "{{ x }}"}
secrets: {key: hidden}
defaults: {deployment: prod}
deployments: [{name: prod, taskRoles: {Train_er: {preCommands: [echo before], postCommands: [echo after]}}}]
taskRoles:
  Train_er:
    dockerImage: own
    resourcePerInstance: {cpu: 3}
    commands:
      - echo "<% $parameters.rate %> {{ x }} <% $secrets.key %> $TUNERY_TOKEN"
      - exit_code=$(echo 0)
"""


def job_from(bench, text, value, **fields):
    parameters = {"x": spec_pb2.Parameter(type=spec_pb2.PARAMETER_TYPE_CATEGORICAL, values=[encode(value)])}
    facts = {"study": "s", "number": 1, "output_dir": "/o", "escape": bench.worker.escape}
    manifest = ManifestTemplate(text, parameters).render({"x": value}, **facts)
    env = {"TUNERY_PARAMETERS": json.dumps({"x": value})}
    return bench.job(**{"command": (), **fields}, template=Template(manifest=manifest), env=env)


def run(bench, job):
    bench.worker.submit(job)
    return bench.wait(job), bench.log(job)


def test_the_users_own_job_runs_with_its_references_filled_in(bench, platform):
    job = job_from(bench, JOB, "adam-w", private_env={"TUNERY_TOKEN": "t"})
    assert "hidden" not in json.dumps(bench.worker.render(job))
    status, log = run(bench, job)
    assert (status.state, log) == (JobState.SUCCEEDED, b"before\nadam-w adam-w hidden t\nafter\n")
    assert platform.job(job.name).protocol["taskRoles"]["Train_er"]["resourcePerInstance"]["cpu"] == 3
    bench.restart()
    assert bench.log(job) == log


def test_the_log_is_the_named_roles_though_another_is_called_main(bench):
    roles = {"main": {"commands": ["echo main"]}, "Train_er": {"commands": ["echo trainer"]}}
    job = bench.job(command=(), template=Template(manifest={"taskRoles": roles}, container="Train_er"))
    assert run(bench, job)[1] == b"trainer\n"
    bench.restart()
    assert bench.log(job) == b"trainer\n"


def test_commands_stop_at_the_first_that_fails(bench):
    status, log = run(bench, job_from(bench, "taskRoles: {a: {commands: [(exit 4), echo on]}}", 1))
    assert (status.state, status.exit_code, log) == (JobState.FAILED, 4, b"")


@pytest.mark.parametrize("value", ["a;id", "$(id)", "<%$secrets.key%>", "a b", "it's", "a\nb", "*", [1, 2]])
@pytest.mark.parametrize(
    "text",
    [
        "taskRoles: {a: {commands: ['run={{ x }}']}}",
        "taskRoles: {a: {commands: ['run={{ x | upper }}']}}",
        "{parameters: {p: '{{ x }}'}, taskRoles: {a: {commands: [run]}}}",
    ],
)
def test_a_value_that_could_be_syntax_in_commands_is_refused(bench, text, value):
    with pytest.raises(RefusedError, match=r"the value of `x` holds .*`command: \[") as refusal:
        bench.worker.render(job_from(bench, text, value))
    assert refusal.value.setting == "template"


def test_any_value_passes_through_a_roles_command_and_env(bench):
    text = """
    taskRoles:
      a:
        command: [bash, -c, 'printf "<%s>" "{{ x }}" "$1" "$V"', bash, "{{ x }}"]
        env: [{name: V, value: "{{ x }}"}]
    """
    value = "".join(AWKWARD)
    assert run(bench, job_from(bench, text, value))[1].decode() == f"<{value}>" * 3


def test_a_role_with_no_program_runs_the_studys(bench):
    assert run(bench, job_from(bench, "taskRoles: {a: {instances: 1}}", 1, command=("echo", "a;b")))[1] == b"a;b\n"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("kind: Job", "no `taskRoles`"),
        ("taskRoles: {a: {}}", "no `commands`"),
        ("taskRoles: {a: 1}", "must be a mapping"),
        ("taskRoles: {a: {commands: run}}", "`commands` must be a list"),
        ("taskRoles: {a: {commands: [run], taskRetryCount: 2}}", "remove `taskRetryCount`"),
        ("{defaults: {deployment: d}, taskRoles: {a: {commands: [run]}}}", "not among its `deployments`"),
    ],
)
def test_a_mistake_is_named(bench, text, problem):
    with pytest.raises(RefusedError, match=problem):
        bench.worker.check(job_from(bench, text, 1))


def test_what_openpai_refuses_is_refused(bench):
    with pytest.raises(RefusedError, match="OpenPAI refused the job: 400"):
        bench.worker.submit(job_from(bench, "taskRoles: {a: {commands: [run], typo: 1}}", 1))


def test_a_study_runs_a_template_file_with_its_code(platform, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"workers": {"pai": {"kind": "openpai", **platform.settings()}}}))
    run = {"workers": ["pai"], "template": {"file": "job.yaml"}}
    study = rig.write_study(project := tmp_path / "project", rig.spec(budget={"max_trials": 1}, run=run))
    (project / "job.yaml").write_text("taskRoles: {train: {commands: ['sh train.sh {{ x }}']}}")
    (project / "train.sh").write_text("echo loss=$1")
    rig.cli("run", study, "--config", config)
    [trial] = rig.cli_json("trials", "s")
    assert trial["metrics"]["loss"] == trial["parameters"]["x"]
