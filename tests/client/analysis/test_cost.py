import pytest

from tests.replies import study_status
from tunery.analysis.cost import spent_text


@pytest.mark.parametrize(
    ("cost", "budget", "text"),
    [
        (90, {}, ""),
        (90.1, {"max_cost": 200 * 3600}, "1.5m of 200h"),
        (5400, {"max_cost": 7200}, "1.5h of 2h"),
        (5400, {"max_cost": 9000, "cost_metric": "dollars"}, "5400 of 9000 dollars"),
        (12.5, {"cost_metric": "dollars"}, "12.5 dollars"),
    ],
)
def test_what_is_spent_is_told_in_the_budgets_unit(cost, budget, text):
    assert spent_text(study_status(cost=cost, budget=budget)) == text
