from datetime import timedelta

import pytest

from tunery.errors import InvalidArgumentError
from tunery.loader import load, read_changes
from tunery.studyfile.writer import to_dict


@pytest.mark.parametrize(
    ("budget", "cost", "written"),
    [
        ({"max_cost": "200h"}, 720_000, "200h"),
        ({"max_cost": timedelta(days=1, seconds=90)}, 86_490, "24h1m30s"),
        ({"max_cost": "5e2", "cost_metric": "dollars"}, 500, 500),
    ],
)
def test_a_cost_is_seconds_or_the_metrics_own_number(budget, cost, written):
    spec = load({"budget": budget}).spec
    assert (spec.budget.max_cost, to_dict(spec)["budget"]["max_cost"]) == (cost, written)


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ({"max_cost": 500}, "500 has no unit; for a time write 500h or 500s, and .* `cost_metric`"),
        ({"max_cost": "5h", "cost_metric": "dollars"}, "this is a time, but costs are in `dollars`"),
        ({"max_cost": "$500", "cost_metric": "dollars"}, "is not a cost"),
        ({"max_cost": "1,5h"}, "with no comma"),
    ],
)
def test_a_cost_whose_unit_is_in_doubt_is_refused(budget, words):
    with pytest.raises(InvalidArgumentError, match=f"budget.max_cost: .*{words}"):
        load({"budget": budget})


def test_a_changed_cost_takes_its_unit_along():
    assert read_changes({"budget": {"max_cost": "1h"}})[1] == ["budget.max_cost", "budget.cost_metric"]
    assert read_changes({"budget": {"max_cost": None}})[1] == ["budget.max_cost"]
