import threading

import pytest

from tunery.errors import InvalidArgumentError
from tunery.functions import pickling


def test_the_variable_that_cannot_be_pickled_is_named():
    lock = threading.Lock()

    def train():
        with lock:
            return 1

    with pytest.raises(InvalidArgumentError, match=r"it uses `lock`.*Create it inside the function"):
        pickling.dump(lambda trial: train())
