import io
import itertools
import json
import logging
import math
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from tunery.errors import InvalidArgumentError
from tunery.v1.spec_pb2 import METRICS_SOURCE_PUSH, MetricsSpec
from tunery_server.collectors import Collector, CollectorError, ReaderState, Report, TextState
from tunery_server.collectors.lines import prefilter
from tunery_server.collectors.lines.splitter import MAX_LINE
from tunery_server.collectors.readings import patterns, printed
from tunery_server.collectors.readings.reading import Reading
from tunery_server.collectors.report import AlignedStep


def read(log, objectives=("acc",), **spec):
    data = log.encode() if isinstance(log, str) else log
    reports, rest = Collector(MetricsSpec(**spec), objectives).read(TextState(), data, final=True)
    assert rest == b""
    return reports


def metrics(log, objectives=("acc",), **spec):
    return {name: value for report in read(log, objectives, **spec) for name, value in report.metrics.items()}


VALUES = {
    "0.93": 0.93,
    ".5": 0.5,
    "5.": 5,
    "-0.3": -0.3,
    "\u22120.3": -0.3,
    "+2": 2,
    "1e-05": 1e-5,
    "1.2E+3": 1200,
    "inf": math.inf,
    "-Infinity": -math.inf,
    "93.5%": 93.5,
    "93 %": 93,
    "1,234.5": 1234.5,
    "0.9 \u00b1 0.01": 0.9,
    "0.9+/-0.01": 0.9,
    "[0.25]": 0.25,
    "'0.25'": 0.25,
    "tensor(1.)": 1,
    "tensor(0.25, device='cuda:0', grad_fn=<NllLossBackward0>)": 0.25,
    "tensor([0.25])": 0.25,
    "tensor([[2.5000e-01]], dtype=torch.float64)": 0.25,
    "np.float64(0.9)": 0.9,
    "tf.Tensor(0.25, shape=(), dtype=float32)": 0.25,
    "<tf.Tensor: shape=(), dtype=float32, numpy=0.25>": 0.25,
    "Array(0.25, dtype=float32, weak_type=True)": 0.25,
    "\x1b[32m0.25\x1b[0m": 0.25,
}
NOT_ONE_NUMBER = [
    *("0,93", "1.234,5", "0x1F", "1.2.3", "12:30", "2024-01-05", "1e", "1.0D-03", "1+2j", "0.25.ckpt", "0.1-0.2"),
    *("info", "nano", "None", "True", "1 234.5", "2 x 10^-3", "5 Jan 2024", "[0.1, 0.2]", "[0.1 0.2]"),
    *("tensor([0.1, 0.2])", "max(0.1, 0.2)", "'0.5 or so'"),
]


@pytest.mark.parametrize(("text", "value"), VALUES.items())
def test_a_value_is_read_in_any_sentence(text, value):
    for line in ("acc=%s", "acc: %s", "acc = %s", "Done, acc:%s.", "(acc=%s)", "acc=%s, then more"):
        assert read(line % text) == [Report({"acc": value})], line


@pytest.mark.parametrize("text", NOT_ONE_NUMBER)
def test_part_of_a_value_is_never_read(text):
    assert metrics(f"acc={text}\nacc: {text} loss=0.5") == {"loss": 0.5}


@pytest.mark.parametrize("line", ["acc=nan", "acc: -NaN", '{"acc": NaN}', '{"acc": "NaN"}', "acc=tensor(nan)"])
def test_nan_is_a_value(line):
    assert math.isnan(metrics(line)["acc"])


@given(st.floats(allow_nan=False))
def test_every_float_is_read_exactly(value):
    lines = [f"acc={value}", f"acc: {np.float64(value)!r}", json.dumps({"acc": value}), str({"acc": str(value)})]
    assert read("\n".join(lines)) == [Report({"acc": value})] * 4


LINES = {
    "epoch=3 val/loss: 1.2e-3": Report({"val/loss": 0.0012}, 3),
    "val_acc=1 val/acc=2 acc_top5=3 val.acc=4 val-acc=5 acc@5=6": Report(
        {"val_acc": 1, "val/acc": 2, "acc_top5": 3, "val.acc": 4, "val-acc": 5, "acc@5": 6}
    ),
    "loss=0.5,acc=0.9;f1=0.8|top10:95.25": Report({"loss": 0.5, "acc": 0.9, "f1": 0.8, "top10": 95.25}),
    "précision=0.5 准确率\uff1a0.9 सटीकता=0.7": Report({"précision": 0.5, "准确率": 0.9, "सटीकता": 0.7}),
    "\ufeffacc=0.9": Report({"acc": 0.9}),
    "Evaluating...acc=0.9": Report({"acc": 0.9}),
    "acc:1": Report({"acc": 1}),
    "  eval_loss   =   0.25": Report({"eval_loss": 0.25}),
    "I0105 12:30:01.123456 77 train.py:12] acc=0.9": Report({"acc": 0.9}),
    "Epoch [2/5], Step [100/600], Loss: 0.31": Report({"Loss": 0.31}, 100, AlignedStep(0, 2 + 100 / 600 / 2)),
    "train acc: 0.9, val acc: 0.8": Report({"train acc": 0.9, "val acc": 0.8}),
    "acc: 0.8 (best acc: 0.9)": Report({"acc": 0.8, "best acc": 0.9}),
    "acc=0.9, time per epoch: 12": Report({"acc": 0.9}),
    "[7]\ttrain-rmse:0.5+0.01\tvalidation_0-ndcg@5:0.75": Report({"train-rmse": 0.5, "validation_0-ndcg@5": 0.75}, 7),
    "[10]\tvalid_0's auc: 0.9": Report({"auc": 0.9}, 10),
    "[10]\ttraining's l2: 0.1\tvalid_1's l2: 0.2": Report({"training's l2": 0.1, "valid_1's l2": 0.2}, 10),
    "4:\tlearn: 0.6\ttotal: 55ms": Report({"learn": 0.6, "total": 0.055}, 4),
    '{"step":2,"acc":1,"ok":true,"note":"loss=3","url":"http://a/b","n":null}': Report({"acc": 1}, 2),
    '12:30:01 INFO {"val": {"acc": 0.9, "step": 1}, "all": [{"acc": 1}, 2], "f1": 0.5}': Report(
        {"val/acc": 0.9, "val/step": 1, "f1": 0.5}
    ),
    '{"pr\\u00e9cision": 0.5, "a \\"}": 1}': Report({"précision": 0.5, 'a "}': 1}),
    '{"level": "info", "message": "Epoch 3 acc=0.9"}': Report({"acc": 0.9}, 3),
    "{'loss': '0.6931', 'learning_rate': '5e-05', 'epoch': '0.25'}": Report(
        {"loss": 0.6931, "learning_rate": 5e-5}, 0.25
    ),
    "Epoch 2: {'a': tensor(0.25, device='cuda:0'), 'b': {0: np.float32(0.5)}} c=1": Report(
        {"a": 0.25, "b/0": 0.5, "c": 1}, 2
    ),
    '  "val": {"acc": 0.9},': Report({"val/acc": 0.9}),
    " 'test acc': 0.9}": Report({"test acc": 0.9}),
    "10/60 [===>....] - ETA: 1:05 - loss: 0.5000 - acc: 0.7500": Report({"loss": 0.5, "acc": 0.75}),
    "\x1b[1m60/60\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m1s\x1b[0m 2ms/step - acc: 0.9000": Report({"acc": 0.9}),
    "60/60 - 1s - loss: 1.0000e-04 - 1s/epoch - 9ms/step": Report({"loss": 1e-4}),
    "Epoch 3: 50%|█▌ | 5/10 [00:01<00:01, 4.9it/s, v_num=0, val_loss=0.31]": Report({"val_loss": 0.31}, 3),
    "acc: 93%| loss: 0.5": Report({"acc": 93, "loss": 0.5}),
}


@pytest.mark.parametrize(("line", "report"), LINES.items())
def test_a_real_line_is_read(line, report):
    assert read(line) == read(line + "\r\n") == [report]


STEPS = ["Epoch 3/10", "Epoch [3/10]", "Epoch 3:", "epoch: 3", "[epoch 3]", "Step 3", "EPOCH #003", "Epoch: [3][5/9]"]


@pytest.mark.parametrize("line", [*STEPS, "Epoch 3 / 10", "step=tensor(3)", "step=3 epoch=1", "step=nan epoch=3"])
def test_a_step_alone_is_a_report(line):
    assert [(report.metrics, report.step) for report in read(line)] == [({}, 3)]


def test_a_step_may_have_thousands_separators():
    assert read("Step 12,000 acc=1") == [Report({"acc": 1}, 12000)]


@pytest.mark.parametrize("name", ["Iter", "global step", "Époque"])
def test_the_study_names_the_step(name):
    assert read(f"{name.upper()} 7\n{name}=8 epoch=2", step=name) == [Report({}, 7), Report({"epoch": 2}, 8)]


NOISE = [
    "2024-01-05 12:30:01,123 started at: 12:30:01, date: 2024-01-05T12:30:01Z",
    "device: cuda:0 train.py:12 train.py: 12",
    "http://localhost:6006/?run=3 host:8080 address=10.0.0.1:80 port=80",
    "torch==2.1 numpy: 1.26.4 CUDA Version: 12.2",
    "INFO:root:5 files, WARNING: 3 left, INFO:root:0.5",
    "Epoch:  30%|███       | 3/10 [00:01<00:02, 5it/s]",
    "Epoch:  30% 3/10 [00:01<00:02, 5it/s]",
    "Loading: 12 files [00:01, 5.00 files/s]",
    "train.py --lr=0.1 --acc=1 -n=2 --epoch 10",
    "Running python3 train.py lr=0.1 epoch=10",
    "+ echo acc=0.9",
    "TPU available: False, using: 0 TPU cores",
    "Modules in train mode: 5",
    "/env/site-packages/lightning/pytorch/loops/fit_loop.py:321: Fewer batches than Trainer(log_every_n_steps=50).",
    "Namespace(lr=0.1, epoch=10)",
    "saved out/epoch=3-acc=0.25.ckpt and epoch=3-step=100.ckpt",
    "while acc<=0.9 and acc!=1",
    "ValueError: expected acc=0.5 at step 3",
    "KeyError: 3",
    "sh: 1: x: not found",
    "x" * 129 + "=1",
    '{"a\\nb": 1, "\\ud800": 2, "": 3}',
]


@pytest.mark.parametrize("line", NOISE)
def test_noise_is_not_read(line):
    assert read(line) == []


@pytest.mark.parametrize(
    ("line", "objectives", "expected"),
    [
        ("Test accuracy: 0.9", ["Test accuracy"], {"Test accuracy": 0.9}),
        ("Test accuracy: 0.9", ["accuracy"], {"accuracy": 0.9}),
        ("Test accuracy: 0.9 accuracy: 0.5", ["accuracy", "Test accuracy"], {"Test accuracy": 0.9, "accuracy": 0.5}),
        ("Accuracy (%): 93", ["Accuracy (%)"], {"Accuracy (%)": 93}),
        ("top 10:95", ["top 10"], {"top 10": 95}),
        ("train:auc=0.9 val:auc=0.8", ["val:auc"], {"auc": 0.9, "val:auc": 0.8}),
        ('{"val": {"acc": 0.9}}', ["val.acc"], {"val.acc": 0.9}),
        ("version=2 epoch=4", ["version", "epoch"], {"version": 2, "epoch": 4}),
        ("ERROR: 0.25", ["ERROR"], {"ERROR": 0.25}),
    ],
)
def test_an_objective_is_found_whatever_its_name(line, objectives, expected):
    assert metrics(line, objectives) == expected


def test_invalid_utf8_spoils_no_other_name():
    assert metrics(b"\xff\xfeloss=0.5 \xc3 f1=0.9 d\xe9acc=1") == {"loss": 0.5, "f1": 0.9, "d\ufffdacc": 1}


def test_a_print_behind_a_keras_bar_is_read():
    log = "1/2 [=>.] - ETA: 0s - loss: 0.9000" + "\b" * 34 + "\r2/2 [===] - 0s 1ms/step - loss: 0.5000acc=0.75\n"
    assert read(log) == [Report({"acc": 0.75}), Report({"loss": 0.5})]


@pytest.mark.parametrize("options", [{}, {"ascii": True}, {"colour": "green"}, {"position": 1}, {"total": None}])
def test_real_tqdm_and_a_print_behind_it_are_read(options):
    log = io.StringIO()
    with tqdm(**{"total": 4, "desc": "Epoch 2", "file": log, "mininterval": 0, **options}) as bar:
        bar.update()
        bar.set_postfix(loss=0.00001234)
        print("acc=0.75", file=log)
    assert metrics(log.getvalue()) == {"loss": 1.23e-5, "acc": 0.75}
    assert {report.step for report in read(log.getvalue())} == {2}


@pytest.mark.parametrize(
    "layout",
    [logging.BASIC_FORMAT, "%(asctime)s %(name)s:%(lineno)d %(message)s", "[%(asctime)s][%(levelname)s]%(message)s"],
)
def test_real_logging_prefixes_add_nothing(layout):
    def line(message):
        record = logging.LogRecord("my.model", logging.INFO, "train.py", 12, message, (), None)
        return logging.Formatter(layout).format(record)

    log = "\n".join(map(line, ["acc:0.5", "epoch=1 acc=0.9", {"acc": 1.0}, "5 files found"]))
    assert [report.metrics for report in read(log)] == [{"acc": 0.5}, {"acc": 0.9}, {"acc": 1}]


def test_source_that_python_quotes_is_not_read(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import warnings\nacc = 0.1; warnings.warn('at lr=3')\nprint('    acc = 0.5')\nacc = 0.2; 1 / 0\n"
    )
    log = subprocess.run([sys.executable, "-u", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    assert b"acc = 0.1" in log
    assert b"acc = 0.2" in log
    assert read(log) == read_in_chunks(log, range(len(log))) == [Report({"acc": 0.5})]


def read_in_chunks(log, cuts, **spec):
    """With the state stored between."""
    reports, rest, state = [], b"", ReaderState()
    collector = Collector(MetricsSpec(**spec), ["acc"])
    for start, end in itertools.pairwise([0, *sorted(cuts), len(log)]):
        found, rest = collector.read(state.log, rest + log[start:end])
        assert len(rest) <= 64 * 1024
        reports, state = reports + found, ReaderState.load(state.dump())
    return reports + collector.read(state.log, rest, final=True)[0]


PUSHED = 'tunery-report: {"step": 3, "metrics": {"acc": 0.5}}'
CONTEXT = ['  File "a.py", line 3\n', "    acc = 0.1\n", "a.py:3: UserWarning: x\n", "  acc = 0.2\n", PUSHED]
pieces = st.one_of(
    st.sampled_from([*LINES, *NOISE, *STEPS, *(f"acc={value}" for value in VALUES)]).map(str.encode),
    st.sampled_from(CONTEXT).map(str.encode),
    st.sampled_from([b"\n", b"\r", b"\r\n", b"\b", b" "]),
    st.sampled_from([b"\n", b"." * (MAX_LINE - 8), b" " * MAX_LINE]),
    st.binary(max_size=4),
)
logs = st.lists(pieces, max_size=20).map(b"".join)


@pytest.mark.parametrize("spec", [{}, {"source": METRICS_SOURCE_PUSH}, {"patterns": [r"^\D*(?P<first>\d+)"]}])
@given(log=logs, data=st.data())
def test_cutting_a_log_anywhere_changes_nothing(spec, log, data):
    cuts = data.draw(st.lists(st.integers(0, len(log)), max_size=8))
    line_ends = [at + 1 for at, byte in enumerate(log) if byte == 10]
    assert read_in_chunks(log, cuts, **spec) == read_in_chunks(log, line_ends, **spec) == read(log, **spec)


@given(logs)
def test_skipping_lines_loses_nothing(log):
    with mock.patch.object(prefilter, "PAIRS", [prefilter.LineFilter(b"", re.compile(b"."))]):
        from_every_line = read(log)
    assert read(log) == read(log, patterns=["(?P<never>\n)"]) == from_every_line


def test_ordinary_output_never_reaches_the_slow_reader(monkeypatch):
    seen = []
    monkeypatch.setattr(printed.PrintedReader, "read", lambda _, line: seen.append(line) or Reading(line))
    read("2024-01-05 12:30:01,123 INFO: loading the next step: shard 17, mode=fast\n[12:30:01] go\nacc=1\n")
    assert seen == ["acc=1"]


def test_an_unfinished_line_waits():
    assert Collector(MetricsSpec(), ["acc"]).read(TextState(), b"acc=0.5\nacc=0.9") == (
        [Report({"acc": 0.5})],
        b"acc=0.9",
    )


def test_of_an_overlong_line_only_a_marked_report_is_read():
    assert read("loss=1 " * 20_000 + PUSHED + "\nf1=1") == [Report({"acc": 0.5}, 3), Report({"f1": 1})]


def test_push_reads_marked_lines_only():
    log = f"Epoch 9 acc=0.1 score 1\nloss=0.2{PUSHED}\r\n"
    assert read(log, source=METRICS_SOURCE_PUSH, patterns=[r"score (?P<acc>\d)"]) == [Report({"acc": 0.5}, 3)]
    assert read(log)[1:] == [Report({"loss": 0.2}, 9), Report({"acc": 0.5}, 3)]


def test_a_marked_line_in_strict_json_gives_infinities_and_the_epoch():
    assert read('tunery-report: {"metrics":{"epoch":2,"acc":"-Infinity"}}') == [Report({"acc": -math.inf}, 2)]


@pytest.mark.parametrize("line", [f"+ echo '{PUSHED}'", PUSHED[:-1], PUSHED[:-3]])
def test_an_echoed_or_cut_marked_line_is_passed_over(line):
    assert read(line) == []


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"acc": 0.5}', "metrics: must map names to numbers"),
        ('{"metrics": {"acc": .5}}', "Expecting value"),
        ('{"metrics": {"acc": "high"}}', "metrics.acc: must be one number"),
        ('{"metrics": {}, "step": "one"}', "step: must be a finite number"),
    ],
)
def test_a_wrong_marked_line_says_what_is_wrong(body, reason):
    with pytest.raises(CollectorError, match=reason):
        read(f"tunery-report: {body}")


def test_a_pattern_gives_metrics_and_the_step():
    log = "\x1b[1mRound 4\x1b[0m scored 0.75. loss=2\nRound 5 scored 0,8\n"
    assert read(log, patterns=[r"^Round (?P<step>\d+) scored (?P<acc>\S+)(?P<extra> \d)?"]) == [
        Report({"acc": 0.75, "loss": 2}, 4),
        Report({}, 5),
    ]


def test_a_pattern_gives_names_and_values():
    assert metrics("val/a is 1, b is 2 b=3", patterns=[r"(?P<name>\S+) is (?P<value>\S+)"]) == {"val/a": 1, "b": 2}


def test_a_metric_with_its_own_group_is_not_read_from_other_lines():
    log = f"Test acc: 0.8\nTrain acc: 0.99\n{PUSHED}"
    assert read(log, patterns=[r"Test acc: (?P<acc>\S+)"]) == [Report({"acc": 0.8}), Report({"acc": 0.5}, 3)]


@pytest.mark.parametrize("length", [60, 20], ids=["one endless line", "many slow lines"])
def test_a_catastrophic_pattern_fails_in_one_line(monkeypatch, length):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    with pytest.raises(CollectorError, match=r"^metrics.patterns\[0\] is too slow on the line 'a+!?'; [^\n]+$"):
        read(("a" * length + "!\n") * 2000, patterns=[r"(?P<acc>(a|aa)+)$"])


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("(?P<acc>", "not a valid regular expression"),
        (r"acc (\d+)", "needs a group"),
        (r"(?P<name>\w+)", "needs a group"),
        ("\bacc (?P<acc>.+)", "single quotes"),
        ("(?P<acc>(a{200}){200})", "repeats"),
        ("a" * 1001, "1000 characters"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, reason):
    with pytest.raises(InvalidArgumentError, match=reason) as raised:
        Collector(MetricsSpec(patterns=["(?P<ok>1)", pattern]), ["acc"])
    assert raised.value.field == "metrics.patterns[1]"


@pytest.mark.parametrize(("key", "value"), [("step", "a\nb"), ("patterns", ["(?P<a>1)"] * 33)])
def test_a_bad_section_is_refused(key, value):
    with pytest.raises(InvalidArgumentError) as raised:
        Collector(MetricsSpec(**{key: value}), ["acc"])
    assert raised.value.field == f"metrics.{key}"
