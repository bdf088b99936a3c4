"""DataFrames, plots and notebook tables."""

import math
import pickle
import sys
import xml.etree.ElementTree as ET

import pytest

import tunery
from tests import rig

pytestmark = rig.on_sqlite

TAG = "<b>$a$</b>"
PLOTS = ("history", "parallel_coordinates", "slices", "importance", "curves", "pareto_front", "timeline")


@pytest.fixture
def study(client):
    parameters = {
        "loss": {"type": "float", "min": 1e-6, "max": 1, "scale": "log"},
        TAG: {"type": "categorical", "values": [1, "1", True, None, TAG]},
        "depth": {"type": "int", "min": 1, "max": 9, "when": {TAG: [1]}},
        "amp": {"type": "categorical", "values": [False, True]},
    }
    objectives = [{"metric": "loss", "goal": "minimize"}, {"metric": TAG, "goal": "maximize"}]
    return client.create_study(rig.spec(name=TAG, parameters=parameters, objective=None, objectives=objectives))


def fill(study):
    for index, kind in enumerate([1, "1", True, None, TAG] * 2):
        point = {"loss": 10.0 ** -(index % 7), TAG: kind, "amp": index > 4} | ({"depth": 3} if index % 5 == 0 else {})
        result = (5, 7, 4, 6, 8, 9, 3, 8, 8, 8)[index]
        study.add_trial(point, (result, index % 3), reports={0.5: (9, 0), 1: (math.inf, 0), 2: (result, index % 3)})
    study.add_trial({"loss": 1, TAG: None, "amp": True}, (math.nan, 1))
    study.add_trial({"loss": 1, TAG: None, "amp": True}, (0, 0), state="stopped", message=TAG)
    study.update(
        parameters=study.spec["parameters"] | {"loss": {"type": "float", "min": 1e-5, "max": 1, "scale": "log"}}
    )
    return [study.suggest(), study.suggest()]


def test_a_dataframe_keeps_types_and_names_apart(study, monkeypatch):
    empty = study.to_dataframe()
    fill(study)
    frame = study.to_dataframe()
    assert list(frame.index) == list(range(1, 15))
    assert dict(frame.dtypes) == dict(empty.dtypes)
    assert list(frame.loc[1, ["state", "metrics.loss", "parameters.loss"]]) == ["succeeded", 5, 1]
    assert list(frame[f"parameters.{TAG}"][:4]) == ["1", '"1"', "true", "null"]
    assert list(frame["parameters.depth"].isna()[:3]) == [False, True, True]
    kinds = {name: str(frame[name].dtype) for name in ("parameters.depth", "parameters.amp", "step", "end_time")}
    assert list(kinds.values()) == ["Int64", "boolean", "float64", "datetime64[us, UTC]"]
    assert list(frame.query("state == 'running'").index) == [13, 14]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(tunery.TuneryError, match=r"pip install 'tunery\[pandas\]'"):
        study.to_dataframe()


def test_the_plots_show_the_trials_and_keep_text_as_text(study):
    plot = study.plot
    assert all(getattr(plot, name)().layout.annotations[0].text for name in PLOTS)
    with pytest.raises(tunery.FailedPreconditionError, match="needs 8 trials"):
        study.importance()
    fill(study)
    figures = {name: getattr(plot, name)() for name in PLOTS}
    for figure in figures.values():
        text = str(figure.to_plotly_json()["data"]) + str(figure.layout.update(template=None))
        assert "&lt;b&gt;" in text
        assert "<b>" not in text
        assert "$a$&lt;" not in text

    stopped, succeeded, best = figures["history"].data
    assert (stopped.x, succeeded.x, best.y) == ((12,), tuple(range(1, 11)), (5, 5, 4, 4, 4, 4, 3, 3, 3, 3, 3))
    assert plot.history(TAG).data[-1].y[:4] == (0, 1, 2, 2)
    kind, _, depth, rate, result = figures["parallel_coordinates"].data[0].dimensions
    assert (len(set(kind.values)), rate.range, result.values[-2:]) == (5, (-6, 0), (3, 0))
    assert (depth.ticktext[0], depth.values.count(depth.tickvals[0]), depth.values.count(3)) == ("(inactive)", 9, 2)
    assert (figures["slices"].layout.xaxis4.type, figures["slices"].data[2].y) == ("log", (5, 9))
    assert "held-out" in figures["importance"].layout.annotations[0].text
    assert figures["curves"].data[0].y == (9, None, 5)
    assert set(zip(figures["pareto_front"].data[1].x, figures["pareto_front"].data[1].y, strict=True)) == {
        (3, 0),
        (4, 2),
    }
    assert len(set(next(bars for bars in figures["timeline"].data if bars.name == "running").y)) == 2
    assert study.get_trial(1).curve(max_points=2) == tunery.Curve(
        trial=1, run=1, steps=[0.5, 2], values=[9, 5], total=3
    )
    with pytest.raises(tunery.InvalidArgumentError, match="did you mean `depth`"):
        plot.slices(parameters="dept")
    with pytest.raises(tunery.InvalidArgumentError, match="did you mean `loss`"):
        plot.history("los")


def test_notebook_tables_are_escaped_and_bounded(client, study):
    trials = study.suggest_many(25)
    trials[0].fail(TAG + "x" * 500)
    trials[1].complete((1, 2))
    assert pickle.loads(pickle.dumps(trials))[3].number == 4
    for shown in study, trials[0], study.list_trials(), study.list_trials()[:2]:
        page = ET.fromstring(f"<div>{shown._repr_html_()}</div>")
        assert TAG in "".join(page.itertext())
        assert page.find(".//b") is None
        assert len(page.findall(".//tr")) <= 23
        assert "x" * 101 not in shown._repr_html_()
    assert "25 trials" in trials._repr_html_()
    client.close()
    assert "23 running" in study._repr_html_()


def test_frames_plots_and_notebooks_go_by_a_points_estimate(client):
    study = client.create_study(rig.spec(budget={"max_trials": 2}))
    study.optimize(lambda trial: {"loss": 2 * trial.number - 1, "size": 1})
    study.confirm(repeats=2)
    losses = {1: [9, 11], 2: [2, 4]}
    best = study.optimize(lambda trial: {"loss": losses[trial.repeat_of].pop(), "size": 1})
    means = (study.get_trial(1).estimate["loss"].mean, best.estimate["loss"].mean)
    assert (best.number, best.metrics["loss"]) == (2, 3)

    frame = study.to_dataframe()
    assert (tuple(frame["estimate.loss.mean"][:2]), sorted(frame["repeat_of"].dropna())) == (means, [1, 1, 2, 2])
    _, best_so_far, estimates = study.plot.history().data
    assert (best_so_far.y[0], best_so_far.y[-1], estimates.y) == (*means, means)
    assert [trace.x for trace in study.plot.pareto_front(y="size").data] == [means[:1], means[1:]]
    assert "on a new seed (from 3 runs; its first run gave 3)" in study._repr_html_()
    assert study.list_trials()._repr_html_().count("±") == 6
