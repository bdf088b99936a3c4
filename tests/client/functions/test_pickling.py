import importlib.util
import io
import sys
import threading

import cloudpickle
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


def test_a_module_that_was_loaded_by_its_path_goes_with_the_function(tmp_path, monkeypatch):
    source = "import functools\n@functools.cache\ndef depth(): return 3\ndef objective(trial): return depth()"
    (tmp_path / "net.py").write_text(source)
    spec = importlib.util.spec_from_file_location("loaded.net", tmp_path / "net.py")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        pickled = pickling.dump(module.objective)
    assert pickling.load(io.BytesIO(pickled.data)).function(None) == 3
    assert cloudpickle.list_registry_pickle_by_value() == set()
