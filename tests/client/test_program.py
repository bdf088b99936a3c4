import contextlib
import io
import math
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

from tunery.errors import InvalidArgumentError
from tunery.program import metric_values, parameters, report, seed
from tunery.v1.spec_pb2 import METRICS_SOURCE_PUSH, METRICS_SOURCE_STDOUT, MetricsSpec
from tunery_server.collectors import Collector, Report, TextState


def collect(log, source=METRICS_SOURCE_PUSH):
    return Collector(MetricsSpec(source=source), ["loss"]).read(TextState(), log, final=True)[0]


def run(script):
    command = [sys.executable, "-c", f"import os, sys\nfrom tunery.program import report\n{script}"]
    env = {**os.environ, "PYTHONUNBUFFERED": ""}
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env, check=True).stdout


def test_parameters_go_over_the_defaults(monkeypatch):
    monkeypatch.setenv("TUNERY_PARAMETERS", '{"lr": 0.1, "kind": "1"}')
    defaults = {"lr": 1, "layers": 2}
    assert parameters(defaults) == {"lr": 0.1, "kind": "1", "layers": 2}
    assert defaults == {"lr": 1, "layers": 2}


def test_the_seed_is_the_trials_or_else_the_default(monkeypatch):
    assert (seed(), seed(42)) == (0, 42)
    monkeypatch.setenv("TUNERY_SEED", "0")
    assert seed(42) == 0
    monkeypatch.setenv("TUNERY_SEED", "1.5")
    with pytest.raises(InvalidArgumentError, match="TUNERY_SEED: must be a whole number"):
        seed()


def test_started_by_hand_it_gives_the_defaults(monkeypatch):
    monkeypatch.delenv("TUNERY_PARAMETERS", raising=False)
    assert (parameters(), parameters({"lr": 1})) == ({}, {"lr": 1})


@pytest.mark.parametrize("text", ["lr=0.1", "[1]"])
def test_bad_parameters_name_the_variable(monkeypatch, text):
    monkeypatch.setenv("TUNERY_PARAMETERS", text)
    with pytest.raises(InvalidArgumentError, match="TUNERY_PARAMETERS: must be a JSON object"):
        parameters()


def test_the_line_is_the_documented_one(capfd):
    report({"loss": 0.25}, step=3)
    assert capfd.readouterr().out == 'tunery-report: {"step": 3, "metrics": {"loss": 0.25}}\n'


@pytest.mark.parametrize("source", [METRICS_SOURCE_PUSH, METRICS_SOURCE_STDOUT])
def test_names_and_floats_arrive_exactly(capfdbinary, source):
    values = {"loss": 0.1 + 0.2, 'a "b" = 1': 5e-324, "准确率": -math.inf, "tunery-report: {": math.nan, "port": 1.0}
    report(values, step=np.float32(0.5))
    [read] = collect(capfdbinary.readouterr().out, source)
    assert (repr(sorted(read.metrics.items())), read.step) == (repr(sorted(values.items())), 0.5)


def test_a_replaced_stdout_does_not_swallow_a_report(capfdbinary):
    with contextlib.redirect_stdout(io.StringIO()):
        report({"loss": 1})
    with contextlib.redirect_stdout(None):
        report({"loss": 2})
    assert collect(capfdbinary.readouterr().out) == [Report({"loss": 1}), Report({"loss": 2})]


def test_a_report_follows_earlier_prints_lands_behind_a_bar_and_is_flushed():
    log = run("import tqdm\nprint('Epoch 2')\nbar = tqdm.tqdm(total=3)\nreport({'loss': 1})\nos._exit(0)")
    assert b"]tunery-report" in log
    assert collect(log, METRICS_SOURCE_STDOUT) == [Report({}, 2), Report({"loss": 1})]


def test_large_reports_from_several_processes_all_arrive():
    log = run(
        "children = [os.fork(), os.fork()]\n"
        "for step in range(10): report({f'{os.getpid()}/{n}': n for n in range(5000)}, step)\n"
        "if not all(children): os.waitpid(children[1], 0) if children[1] else None; os._exit(0)\n"
        "for child in children: os.waitpid(child, 0)"
    )
    assert len({(name, found.step) for found in collect(log) for name in found.metrics}) == 4 * 10 * 5000


def test_scalars_become_floats():
    values = metric_values({"a": np.float32(0.5), "b": np.array([2]), "c": Decimal("0.25"), "d": 3})
    assert repr(values) == repr({"a": 0.5, "b": 2.0, "c": 0.25, "d": 3.0})


@pytest.mark.parametrize("value", ["0.5", None, True, np.True_, [1], {"a": 1}, np.zeros(2), np.complex64(1), 10**400])
def test_what_is_not_a_number_is_refused(value):
    with pytest.raises(InvalidArgumentError, match=r"^metrics.loss: must be one number, not the "):
        metric_values({"loss": value})


@pytest.mark.parametrize("name", ["", " ", "a\nb", "x" * 129, 3, "\ud800"], ids=ascii)
def test_a_bad_name_is_refused(name):
    with pytest.raises(InvalidArgumentError, match="1 to 128 printable characters"):
        metric_values({name: 1})


@pytest.mark.parametrize(("metrics", "step", "field"), [(0.5, 1, "metrics"), ({}, math.nan, "step"), ({}, "1", "step")])
def test_a_refused_report_writes_nothing(capfd, metrics, step, field):
    with pytest.raises(InvalidArgumentError) as raised:
        report(metrics, step)
    assert (raised.value.field, capfd.readouterr().out) == (field, "")
