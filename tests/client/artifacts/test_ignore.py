import subprocess

import pytest

from tests.rig import write_files
from tunery.artifacts import archive

FILES = {"train.py", "notes.txt", "data/a.csv"}


def git(folder, *arguments):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@a.invalid", *arguments], cwd=folder, check=True)


def left_out(folder):
    write_files(folder, dict.fromkeys(FILES, ""))
    return FILES - set(archive.list_folder(folder, 10**6).names)


@pytest.fixture
def repo(tmp_path):
    git(folder := write_files(tmp_path / "repo", {}), "init", "-q")
    return folder


@pytest.mark.parametrize(
    ("rules", "ignored"),
    [
        ({".gitignore": "notes.txt"}, "notes.txt"),
        ({".gitignore": "/notes.txt\n/a/exp/data/"}, "data/a.csv"),
        ({".git/info/exclude": "*.txt\n*.csv", ".gitignore": "!*.csv"}, "notes.txt"),
        ({".gitignore": "*.txt\n*.py", "a/.gitignore": "!*.py\nexp/data"}, "notes.txt data/a.csv"),
        ({".gitignore": "*.txt\ndata/", "a/exp/.tuneryignore": "!data/a.csv"}, "notes.txt"),
        ({".gitignore": "a/exp/*\n!train.py"}, "notes.txt data/a.csv"),
        ({".gitignore": "*.*\ndata"}, "train.py notes.txt data/a.csv"),
        ({"../.gitignore": "*.txt"}, ""),
        ({".gitignore": "*.txt", "a/.git/HEAD": ""}, ""),
    ],
)
def test_gits_rules_count_from_the_top_of_the_checkout(repo, rules, ignored):
    assert left_out(write_files(repo, rules) / "a/exp") == set(ignored.split())


@pytest.mark.parametrize("line", ["*", "a/", "exp", "a/exp/*", "a/exp/**\n!.gitignore"])
def test_a_folder_that_git_ignores_as_a_whole_has_only_its_own_rules(repo, line):
    write_files(repo, {".gitignore": f"*.txt\n{line}", "a/exp/.gitignore": "data"})
    assert left_out(repo / "a/exp") == {"data/a.csv"}


def test_the_exclude_file_counts_at_the_top_and_in_a_worktree(repo, tmp_path):
    git(repo, "commit", "-q", "--allow-empty", "-m", "first")
    git(repo, "worktree", "add", "-q", tmp_path / "other")
    (repo / ".git/info/exclude").write_bytes(b"# caf\xe9\n.*\nnotes.txt\n")
    assert left_out(repo) == left_out(tmp_path / "other") == left_out(tmp_path / "other/exp") == {"notes.txt"}
