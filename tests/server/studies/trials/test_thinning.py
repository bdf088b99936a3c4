from tests import rig
from tunery_server.studies.trials import thinning


def test_a_very_long_curve_keeps_its_start_its_end_and_its_extremes(client, monkeypatch):
    monkeypatch.setattr(thinning, "WHOLE_POINTS", 2000)
    monkeypatch.setattr(thinning, "WHOLE_POINTS_IN_ALL", 1000)
    script = (
        """awk 'BEGIN { for (i = 1; i <= 8000; i++) print "step=" i, "loss=" (i == 4321 ? 1 : 5 + i % 7), "lr=" i }'"""
    )
    objective = {"metric": "loss", "goal": "minimize", "use": "best"}
    trial = client.create_study(rig.managed(script, objective=objective)).wait().get_trial(1)
    assert (trial.metrics["loss"], trial.metrics["lr"]) == (1, 8000)
    losses, rates = ([point.step for point in trial.metric_log(name)] for name in ("loss", "lr"))
    assert losses[:2000] == list(range(1, 2001))
    assert losses[-50:] == list(range(7951, 8001))
    assert 4321 in losses
    assert (len(losses) <= 2300, len(rates) <= 575, rates[-1]) == (True, True, 8000)
