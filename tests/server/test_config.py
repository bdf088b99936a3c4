import pytest

from tunery import InvalidArgumentError
from tunery_server.config import load_config


def load(home, text):
    (home / "config.yaml").write_bytes(text.encode())
    return load_config(None, home)


@pytest.mark.parametrize(
    ("text", "workers"),
    [
        ("manager: {lease: 5}", ["local"]),
        ("", ["local"]),
        ("# workers: {}\n", ["local"]),
        ("\ufeffworkers:\r\n  local:\r\n", ["local"]),
        ("workers: {big: {kind: Local, slots: 2}}", ["big"]),
        ("workers: {}", []),
    ],
)
def test_local_exists_unless_the_workers_leave_it_out(home, text, workers):
    assert list(load(home, text).workers) == workers


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("notifiers:\n  a: {url: {env: A}, stuck_after: 0}", r":2: notifiers\.a\.stuck_after: .* 30m, or `never`"),
        ("notifiers:\n  a: {url: {env: A}, stuck_afer: 1h}", r":2: notifiers\.a\.stuck_afer: .* `stuck_after`"),
        ("worker: {}", r"config\.yaml:1: worker: unknown key; did you mean `workers`"),
        ("workers:\n  local:\n    slot: 2", r"config\.yaml:3: workers\.local\.slot: .* `slots`"),
        ("workers:\n  a: {kind: locl}", r":2: workers\.a\.kind: .* `local`"),
        ("workers:\n  a: {slots: 1}", r":2: workers\.a\.kind: say what kind"),
        ("workers:\n  local: {slots: 0}", r":2: workers\.local\.slots: .* greater than 0"),
        ("workers:\n  local: {manager_address: 'http://m'}", r":2: workers\.local\.manager_address: .* HOST:PORT"),
        ("workers: [local]", r":1: workers: must be a mapping"),
        ("manager: {lease: soon}", r":1: manager\.lease: 'soon' is not a duration"),
        ("manager:\n  max_log_size: 1,024MiB", r":2: manager\.max_log_size: expected a size .* no comma"),
        ("manager: {max_log_size: 64}", r"max_log_size: 64 with no unit means bytes"),
        ("workers:\n  local: {slots: 99999999999}", r":2: workers\.local\.slots: .* out of range"),
        ("workers:\n  local: {slots: true}", r":2: workers\.local\.slots: expected a number"),
        ("workers:\n  local: {poll_interval: 0s}", r":2: workers\.local\.poll_interval: .* greater than 0"),
        ("workers:\n  local:\n    secrets: {A: {fiel: x}}", r":3: workers\.local\.secrets\.A\.fiel: .* `file`\?"),
    ],
)
def test_a_bad_file_names_its_line_and_key(home, text, error):
    with pytest.raises(InvalidArgumentError, match=error):
        load(home, text)


def test_sizes_and_times_are_written_as_in_a_study_file(home):
    config = load(home, "workers: {local: {grace: 1m, poll_interval: 50ms}}\nmanager: {max_log_size: 64Mi}")
    local = config.workers["local"].settings
    assert (local.grace, local.poll_interval, config.settings.max_log_size) == (60, 0.05, 64 << 20)


def test_a_file_that_was_named_must_exist(home):
    with pytest.raises(InvalidArgumentError, match=r"nope\.yaml"):
        load_config(home / "nope.yaml", home)


def test_a_relative_path_starts_at_the_config_files_folder(tmp_path, home):
    (tmp_path / "config.yaml").write_text("workers: {local: {secrets: {KEY: {file: key.txt}}}}")
    assert (
        load_config(tmp_path / "config.yaml", home).workers["local"].settings.secrets["KEY"].file
        == tmp_path / "key.txt"
    )


@pytest.mark.parametrize(
    ("entry", "setting"),
    [
        ("kind: ssh, hosts: [a]", "env"),
        ("kind: dlts, url: 'https://dlts.invalid'", "env"),
        ("kind: kubernetes", "env"),
        ("kind: kubernetes", "node_selector"),
    ],
)
def test_a_mapping_of_texts_has_them_as_typed(home, entry, setting):
    config = load(home, f"workers:\n  w: {{{entry}, {setting}: {{A: 11.10, B: 022, C: True, D: '1.0', E: 1e3}}}}")
    typed = {"A": "11.10", "B": "022", "C": "True", "D": "1.0", "E": "1e3"}
    assert getattr(config.workers["w"].settings, setting) == typed


@pytest.mark.parametrize(
    "entry",
    [
        "URL",
        "[URL]",
        "{URL: {}}",
        "{chat: URL}",
        "{chat: {URL}}",
        "{chat: {url: URL}}",
        "{chat: {url: {env: URL}}}",
        "{chat: {url: {env: is-secret}}}",
        "{chat: {url: {file: URL}}}",
        "{chat: {url: {env: A}, URL}}",
        "\n  chat: {url: URL?a=b: c}",
        "\n  chat: {url: 'URL}",
    ],
)
def test_a_notifiers_address_in_the_file_is_refused_and_not_repeated(home, entry):
    with pytest.raises(InvalidArgumentError, match=r"config\.yaml:\d") as caught:
        load(home, "notifiers: " + entry.replace("URL", "http://127.0.0.1/is-secret"))
    assert "is-secret" not in str(caught.value)
