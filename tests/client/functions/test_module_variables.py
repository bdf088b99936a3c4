from tunery.functions.module_variables import changed_variables
from tunery.functions.own_modules import own_sources

SETTINGS = """
import enum, os, typing

EPOCHS = 1
SAME = [1]
OPTIONS: dict = {"depth": 1}
DEVICE = os.environ.get("DEVICE", "cpu")
IS_READY = False
SEEN = []
MODEL = None

class Defaults:
    rate = 0.1

class Kind(enum.IntEnum):
    SMALL = 1

class Row(typing.NamedTuple):
    size: int = 1

def prepare():
    global IS_READY
    IS_READY = True
    SEEN.append(1)
"""


def test_only_plain_values_that_were_set_from_outside_count_as_changed(own_modules):
    own_modules({"knobs/__init__.py": SETTINGS, "fitting.py": "from knobs import EPOCHS"})
    import fitting  # noqa: F401
    import knobs

    knobs.prepare()
    knobs.EPOCHS, knobs.OPTIONS["depth"], knobs.Defaults.rate, knobs.DEVICE, knobs.MODEL = 50, 2, 0.5, "gpu", object()
    assert {str(each): each.value for each in changed_variables(own_sources(["fitting"]))} == {
        "knobs.EPOCHS": 50,
        "knobs.OPTIONS": {"depth": 2},
        "knobs.Defaults.rate": 0.5,
        "fitting.EPOCHS": 1,
    }
