import os
import time

import pytest

from tests.rig import write_files
from tunery_server.execution.snapshots.shared_data import Change, find_change


@pytest.fixture
def root(tmp_path):
    for path in write_files(tmp_path, {"data/a/1": "", "data/b/1": "", "data/cache/1": ""}).rglob("*"):
        os.utime(path, (1e9, 1e9))
    return tmp_path


def search(root, seconds=60):
    return find_change(root, ["data", "gone"], time.time() - 60, seconds, [root / "data/cache"])


def test_a_rewritten_file_outweighs_an_added_one(root):
    assert search(root) is None
    write_files(root, {"data/a/new": ""})
    assert search(root) == Change("data/a/new", is_rewritten=False)
    write_files(root, {"data/b/1": "other"})
    assert search(root) == Change("data/b/1", is_rewritten=True)


def test_what_is_named_as_shared_is_not_looked_at(root):
    assert search(write_files(root, {"data/cache/1": "other", "data/cache/2": ""})) is None


def test_data_that_is_dated_in_the_future_has_not_changed(root):
    os.utime(root / "data/a/1", (4e9, 4e9))
    assert find_change(root, ["data"], time.time() + 1, 60, []) is None


def test_the_search_keeps_to_its_time(root):
    assert search(write_files(root, {"data/b/1": "other"}), seconds=0) is None
