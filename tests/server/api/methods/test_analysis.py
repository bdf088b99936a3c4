import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from tests import rig
from tunery_server.search.analysis import importance

NAN, INF = math.nan, math.inf


def test_a_thinned_curve_keeps_its_ends_spikes_gaps_and_sparse_parts(client, raw):
    study = client.create_study(rig.spec())
    dense = {step / 4: math.sin(step / 100) for step in range(3000)} | {100.25: 50, 100.5: INF, 300: -50, 500: NAN}
    sparse = {10_000.0 * step: 0.5 for step in range(1, 6)}
    points = dense | sparse
    study.add_trial({"x": 0}, 0.5, reports=points)
    study.add_trial({"x": 0}, 3, reports={step: {"loss": 3, "other": 1} for step in (-1e308, *range(50), 1.7e308)})
    again = study.suggest()
    again.report(1, step=1)
    again.release()
    study.suggest().report(NAN, step=1)

    long, wide, *runs = raw.GetCurves(study="s", trials=[3, 99, 2, 1, 1], max_points=100).curves
    kept = dict(zip(long.steps, long.values, strict=True))
    assert (long.trial, long.total, wide.total) == (1, len(points), len(wide.steps))
    assert 40 < len(long.steps) <= 100
    assert list(long.steps) == sorted(kept)
    assert {0, 100.25, 100.5, 300, 500, *sparse} <= kept.keys()
    assert kept == pytest.approx({step: points[step] for step in kept}, nan_ok=True)
    assert [(each.trial, each.run, str(each.values[0])) for each in runs] == [(3, 1, "1.0"), (3, 2, "nan")]
    for most in range(1, 30):
        for curve in raw.GetCurves(study="s", trials=[1, 2], max_points=most).curves:
            assert len(curve.steps) <= most
            assert curve.steps[-1] in (50_000, 1.7e308)
    assert [curve.trial for curve in raw.GetCurves(study="s", trials=[1, 2], metric="other").curves] == [2]
    with rig.refused("INVALID_ARGUMENT", "200 at most"):
        raw.GetCurves(study="s", trials=range(1, 202))
    with rig.refused("INVALID_ARGUMENT", "negative"):
        raw.GetCurves(study="s", trials=[1], max_points=-1)


@rig.on_sqlite
def test_importance_follows_scales_categories_and_conditions_and_is_fitted_once(client, raw, monkeypatch):
    unit = {"type": "float", "min": 0, "max": 1}
    parameters = {
        "lr": {"type": "float", "min": 1e-8, "max": 1, "scale": "log"},
        "kind": {"type": "categorical", "values": ["a", 1, None]},
        "child": {**unit, "when": {"kind": ["a"]}},
        "dummy": unit,
    }
    study = client.create_study(rig.spec(parameters=parameters, algorithm={"name": "random", "seed": 1}))

    def train(trial):
        loss = (
            abs(math.log10(trial["lr"]) + 6) + 3 * (trial["kind"] == 1) + 6 * (trial.parameters.get("child", 0.5) - 0.5)
        )
        return {"loss": 1e30 if trial.number == 9 else loss, "cost": trial["dummy"], "flat": 1}

    study.optimize(train, max_trials=3)
    assert (
        raw.GetImportance(study="s").message == "an estimate needs 8 trials with a result for `loss`; the study has 3"
    )
    study.optimize(train, max_trials=77)
    reply = raw.GetImportance(study="s")
    assert (reply.trials, reply.message, sum(reply.importance.values())) == (80, "", pytest.approx(1))
    assert reply.importance["dummy"] < 0.05 < reply.importance["child"] < reply.importance["kind"]
    assert reply.importance["lr"] > 0.3
    assert raw.GetImportance(study="s", metric="cost").importance["dummy"] > 0.99
    assert "the same `flat`" in raw.GetImportance(study="s", metric="flat").message
    assert "saw: cost, flat, loss" in raw.GetImportance(study="s", metric="los").message

    monkeypatch.setattr(importance, "shares", lambda *_: importance.Shares({"lr": 1}, 1, []))
    trial = study.suggest()
    assert raw.GetImportance(study="s") == reply
    trial.complete(1)
    assert raw.GetImportance(study="s").importance == {"lr": 1}


@rig.on_sqlite
def test_the_command_gives_a_program_what_its_trial_was_given(start_manager, connect, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE", "hunter2hunter2")
    worker = {"kind": "local", "poll_interval": 0.02, "secrets": {"KEY": {"env": "SOURCE"}}}
    manager = start_manager({"workers": {"local": worker}})
    (folder := tmp_path / "it's $(here)").mkdir()
    (folder / "a=b.py").write_text(
        "import json, os, sys\n"
        "names = 'V', 'KEY', 'TUNERY_PARAMETERS', 'TUNERY_STUDY', 'TUNERY_TRIAL'\n"
        "seen = json.dumps([os.path.basename(os.getcwd()), sys.argv, [os.environ[name] for name in names]])\n"
        "out = os.environ['TUNERY_OUTPUT_DIR']\n"
        "open(out + '/seen', 'x').write(seen.replace(out, 'OUT'))\n"
        "print('loss=1')\n"
    )
    hostile = "'\"; touch pwned #\n$(touch pwned) `touch pwned` \\ * ~ é !!"
    override = {"command": [sys.executable, "-S", "a=b.py", "{{ x }}", "", "--out={{ trial.output_dir }}/a b"]}
    run = {"directory": str(folder), "env": {"V": "{{ x }}"}, "secrets": ["KEY"], "overrides": {"local": override}}
    parameters = {"x": {"type": "categorical", "values": [hostile]}}
    client = connect(manager)
    study = client.create_study(rig.managed(["false"], run=run, name="$(touch pwned)", parameters=parameters)).wait()
    study.update(run={"env": {"V": "later"}})
    launched = client.create_study(rig.spec(parameters=parameters)).suggest()
    assert launched.command() == ""
    script = f'{sys.executable} -S a=b.py "{{{{ x }}}}" {{{{ trial.output_dir }}}}'
    launched.run(script, **{**run, "overrides": {}}).wait()

    for trial in study.get_trial(1), launched:
        command, env = trial.command(), {"PATH": "/usr/bin:/bin", "TMPDIR": str(tmp_path)}
        assert "hunter2" not in command
        refused = subprocess.run(["sh", "-c", command], env=env, capture_output=True, text=True)
        assert "KEY: is a secret" in refused.stderr
        env["KEY"] = "hunter2hunter2"
        done = subprocess.run(["sh", "-c", command], env=env, cwd=tmp_path, capture_output=True, text=True, check=True)
        seen = Path(done.stderr.removeprefix("outputs: ").strip(), "seen").read_text()
        assert seen == Path(trial.outputs, "seen").read_text()
        assert hostile in json.loads(seen)[1]
    assert not list(tmp_path.rglob("pwned"))
