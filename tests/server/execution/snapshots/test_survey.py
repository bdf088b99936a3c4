import os

import pytest

from tests.rig import write_files
from tunery_server.execution.snapshots import survey as surveys
from tunery_server.execution.snapshots.survey import Wishes, survey


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    for name, value in {"DATA_SET_ENTRIES": 50, "MAX_OTHER_ENTRIES": 100, "MAX_PINNED_FILE": 100}.items():
        monkeypatch.setattr(surveys, name, value)
    monkeypatch.setattr(surveys, "MAX_COPIED_BYTES", 1000)


def many(pattern, count):
    return {pattern.format(number): "" for number in range(count)}


def test_source_code_is_pinned_however_much_there_is(tmp_path):
    sources = many("flat/m{}.py", 200) | many("deep/p{}/m.py", 120)
    layout = survey(write_files(tmp_path, sources | many("aaa/{}.png", 60)), Wishes())
    assert (set(layout.pinned) >= set(sources), layout.linked) == (True, ["aaa"])


def test_a_data_set_is_linked_below_the_level_at_which_trials_may_add_files(tmp_path):
    data = many("data/train/{}.png", 60) | many("data/val/{}.png", 60) | {"data/labels.csv": "", "train.py": ""}
    layout = survey(write_files(tmp_path, data), Wishes())
    assert (layout.linked, sorted(layout.pinned)) == (
        ["data/train", "data/val"],
        ["data", "data/labels.csv", "train.py"],
    )


def test_a_data_set_of_many_small_folders_is_not_listed_to_its_end(tmp_path, monkeypatch):
    write_files(tmp_path, {f"data/{label}/{number}": "" for label in range(40) for number in range(20)})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    layout = survey(tmp_path, Wishes())
    assert (len(layout.linked), layout.copied, len(listed) < 6) == (40, [], True)


def test_files_are_pinned_copied_or_linked_by_their_size_and_name(tmp_path):
    texts = {"small.csv": "x", "medium.csv": "x" * 500, "large.csv": "x" * 5000, "best.pt": "x" * 5000}
    texts |= {"runs/version_3/last.ckpt": "x" * 5000, "data/plastic.parquet": "x" * 5000, "data/train.pt": "x" * 5000}
    texts |= {"train.py": 'booster.save_model("a.json")', "a.json": "x" * 5000}
    layout = survey(write_files(tmp_path, texts), Wishes())
    assert sorted(layout.copied) == ["a.json", "best.pt", "medium.csv"]
    assert sorted(layout.linked) == ["data/plastic.parquet", "data/train.pt", "large.csv", "runs/version_3/last.ckpt"]
    assert "small.csv" in layout.pinned


def test_what_is_ignored_is_there_but_not_pinned_unless_the_study_needs_it(tmp_path):
    write_files(tmp_path, {".gitignore": "local*\n", "local.py": "", "local/a.yaml": "", "local/b.yaml": ""})
    layout = survey(tmp_path, Wishes(required=["local/a.yaml"]))
    assert sorted(layout.pinned) == ["local", "local/a.yaml"]
    assert sorted(layout.copied) == [".gitignore", "local.py", "local/b.yaml"]


def test_tools_folders_and_the_managers_own_are_linked_and_not_watched(tmp_path):
    write_files(tmp_path, {".git/HEAD": "", "env/pyvenv.cfg": "", "home/token": "", "__pycache__/a.pyc": ""})
    os.mkfifo(tmp_path / "pipe")
    layout = survey(tmp_path, Wishes(private=[tmp_path / "home"]))
    assert (layout.unwatched, layout.pinned + layout.linked + layout.copied) == ([".git", "env", "home", "pipe"], [])


def test_a_link_is_pinned_only_with_what_it_leads_to(tmp_path):
    root = write_files(tmp_path / "project", {"a.py": "", "large": "x" * 5000, "../outside/b.py": ""})
    for name, target in {"to_code": "a.py", "to_data": "large", "out": "../outside", "broken": "nothing"}.items():
        (root / name).symlink_to(target)
    layout = survey(root, Wishes())
    assert (sorted(layout.pinned), sorted(layout.linked)) == (["a.py", "to_code"], ["large", "out", "to_data"])


def test_beside_a_remote_worker_only_what_does_not_travel_is_left_in_place(tmp_path):
    write_files(tmp_path, {"train.py": "", "data/large": "x" * 5000, "data/ignored": "x" * 5000})
    layout = survey(tmp_path, Wishes(travelling=["train.py", "data", "data/large"]))
    assert (sorted(layout.pinned), layout.linked) == (["data", "data/large", "train.py"], ["data/ignored"])


def test_it_says_when_there_was_too_much_to_list(tmp_path, monkeypatch):
    monkeypatch.setattr(surveys, "MAX_LISTED", 10)
    layout = survey(write_files(tmp_path, many("a/{}.py", 20) | many("b/{}.py", 20)), Wishes())
    assert (layout.is_cut_short, layout.linked) == (True, ["a", "b"])


def test_source_in_git_is_pinned_whatever_its_name_and_other_ignored_code_is_named(tmp_path):
    tracked = ["src/data/loader.py", "hf_token.yaml"]
    write_files(
        tmp_path, {".gitignore": "data/\n"} | dict.fromkeys([*tracked, "src/data/keys.py", "src/data/x.csv"], "")
    )
    layout = survey(tmp_path, Wishes(tracked=tracked))
    assert sorted(layout.pinned) == ["hf_token.yaml", "src", "src/data", "src/data/loader.py"]
    assert layout.unpinned_code == ["src/data/keys.py"]


def test_a_large_folder_of_outputs_is_not_linked_as_a_whole(tmp_path):
    layout = survey(write_files(tmp_path, many("outputs/{}.png", 300) | {"outputs/model.pt": "x" * 5000}), Wishes())
    assert (layout.copied, "outputs" in layout.linked) == (["outputs/model.pt"], False)
