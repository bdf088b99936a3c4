"""Prints the reader's speed, and how its time grows with a line's length. Run it as a script."""

import time

from tunery.v1.spec_pb2 import MetricsSpec
from tunery_server.collectors import Collector, TextState

PLAIN = b"2024-01-05 12:30:01,123 INFO loader: reading shard 17 of the training set\n"
METRICS = b"epoch=3 loss=0.2531 accuracy=0.9312\n"
BAR = "\rTraining:  30%|███       | 3/10 [00:01<00:02,  5.00it/s]".encode()
AWKWARD = [
    *("a", "1", "a=", "a=1,", ":", "a.", "{", "{'a':", "{'a':1}", '"', "\\", "[", "(", "a=[", "a=tensor("),
    *("1%|", "1,000", "[00:00", ":1", "a\ufffd", "\x1b[", "\x1b]", "://"),
    *(" ", "step ", "a=1 ", "python ", ": 1 ", "INFO:", '  File "', ":1: Warning", "tunery-report: {", "a.b"),
    *("accuracy ", "accuracy of ", "accuracy=1 (", "1.0 (1.0) ", "fold 1 ", "| accuracy ", "\u2501 1/2 "),
]


def seconds(data, **spec):
    collector = Collector(MetricsSpec(**spec), ["accuracy"])
    times = []
    for _ in range(3):
        start = time.thread_time()
        collector.read(TextState(), data, final=True)
        times.append(time.thread_time() - start)
    return min(times)


if __name__ == "__main__":
    for name, line, spec in [
        ("log lines with no metrics", PLAIN, {}),
        ("tqdm frames with no metrics", BAR, {}),
        ("metrics on every line", METRICS, {}),
        ("no metrics, one pattern", PLAIN, {"patterns": [r"score (?P<score>\S+)"]}),
        ("no metrics, source: push", PLAIN, {"source": "METRICS_SOURCE_PUSH"}),
    ]:
        print(f"{name}: {1 / seconds(line * (10**6 // len(line)), **spec):.2f} MB/s")
    growth = []
    for start in ("a=1 ", "a=1 step", 'a=1 {"a":', "a=1 b="):
        for unit in AWKWARD:
            short, long = (seconds((start + unit * (size // len(unit.encode()))).encode()) for size in (6000, 60_000))
            growth.append((long / short, long, start + unit))
    print("10 times the length takes at most {:.0f} times as long ({:.3f} s, {!r})".format(*max(growth)))
    print("the slowest line of 60 kB takes {1:.3f} s ({2!r})".format(*max(growth, key=lambda row: row[1])))
