import pydantic
import pytest

from tunery_workers import RefusedError
from tunery_workers.local import LocalSettings
from tunery_workers.secrets import known_values, read_secrets


def offer(setting):
    return LocalSettings(secrets=setting).secrets


def test_a_value_is_read_when_it_is_used(monkeypatch):
    offered = offer(["KEY"])
    for value in ("first", "second"):
        monkeypatch.setenv("KEY", value)
        assert read_secrets(offered, ["KEY"]) == {"KEY": value}


@pytest.mark.parametrize("content", [b"value", b"value\n", b"value\r\n", b"\xef\xbb\xbfvalue\r\n\r\n"])
def test_a_file_gives_the_same_value_however_it_was_saved(tmp_path, monkeypatch, content):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "key").write_bytes(content)
    assert read_secrets(offer({"KEY": {"file": "~/key"}}), ["KEY"]) == {"KEY": "value"}


@pytest.mark.parametrize(
    ("content", "problem"),
    [(None, "No such file"), (b"\n", "is empty"), ("hunter2".encode("utf-16"), "not UTF-8"), (b"h\0u\0", "not UTF-8")],
)
def test_a_file_with_no_usable_value_is_refused(tmp_path, content, problem):
    if content is not None:
        (tmp_path / "key").write_bytes(content)
    with pytest.raises(RefusedError, match=problem) as refusal:
        read_secrets(offer({"KEY": {"file": tmp_path / "key"}}), ["KEY"])
    assert refusal.value.setting == "secrets"


@pytest.mark.parametrize(("name", "advice"), [("HF_TOKEN", "set SOURCE"), ("HF_TOKN", "did you mean `HF_TOKEN`")])
def test_a_secret_that_is_unset_or_not_on_offer_is_refused(monkeypatch, name, advice):
    monkeypatch.delenv("SOURCE", raising=False)
    with pytest.raises(RefusedError, match=advice) as refusal:
        read_secrets(offer({"HF_TOKEN": {"env": "SOURCE"}}), [name])
    assert refusal.value.setting == "secrets"


def test_only_secrets_with_a_value_are_masked(monkeypatch):
    monkeypatch.setenv("SET", "value")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)
    assert known_values(offer(["UNSET", "EMPTY", "SET"])) == ["value"]


@pytest.mark.parametrize(
    "setting",
    [
        "hunter2",
        ["KEY=hunter2"],
        [{"KEY": "hunter2"}],
        {"KEY": "hunter2"},
        {"KEY": {"value": "hunter2"}},
        {"KEY": {"env": "A", "file": "hunter2"}},
        {"KEY": {}},
    ],
)
def test_a_wrong_setting_is_refused_without_being_quoted(setting):
    with pytest.raises(pydantic.ValidationError, match="secrets") as error:
        offer(setting)
    assert "hunter2" not in str(error.value)
