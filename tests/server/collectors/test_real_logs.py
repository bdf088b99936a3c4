"""Short runs of real libraries on small data, beside what each library itself recorded.

Lightning 2.6, Keras 3.16, Transformers 5.27, XGBoost 3.2, LightGBM 4.7 and stable-baselines3 2.9. Paths and a link were
taken out of the logs. `error` is half of the last digit that the library prints.
"""

import json
from pathlib import Path

import pytest

from tests.logs import curve

LOGS = Path(__file__).with_name("logs")
RECORDS = json.loads((LOGS / "records.json").read_text())


@pytest.mark.parametrize("name", RECORDS)
def test_the_curve_is_the_librarys_own_record(name):
    record = RECORDS[name]
    expected = [(step, pytest.approx(value, abs=record["error"])) for step, value in record["points"]]
    assert curve((LOGS / f"{name}.log").read_bytes(), record["metric"]) == expected
