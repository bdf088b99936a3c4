"""Puts the readers of text together, as a study's `metrics` section asks."""

import copy
from collections.abc import Sequence

from tunery.errors import InvalidArgumentError
from tunery.program import MAX_NAME_LENGTH, is_metric_name
from tunery.v1 import spec_pb2
from tunery_server.collectors import lines, pushed
from tunery_server.collectors.patterns import compile_patterns
from tunery_server.collectors.printed import PrintedReader
from tunery_server.collectors.report import Names, Report

_NOTHING = Report({})


class Collector:
    """Reads the logs of a study's runs. It holds nothing of any one run, so threads and runs may share it."""

    def __init__(self, spec: spec_pb2.MetricsSpec, objectives: Sequence[str]) -> None:
        if spec.step and not is_metric_name(spec.step):
            raise InvalidArgumentError(f"must be a name of 1 to {MAX_NAME_LENGTH} printable characters", "metrics.step")
        steps = (spec.step.lower(),) if spec.step else ("step", "epoch")
        self.names = Names(steps, frozenset(filter(is_metric_name, objectives)))
        self._only_pushed = spec.source == spec_pb2.METRICS_SOURCE_PUSH
        self._printed = PrintedReader(self.names)
        self._patterns = compile_patterns(spec.patterns)
        self._claimed = {name for pattern in self._patterns for name in pattern.names}

    def pushed_only(self) -> "Collector":
        """For a log whose printed values do not count."""
        collector = copy.copy(self)
        collector._only_pushed = True
        return collector

    def read(self, data: bytes, *, final: bool = False) -> tuple[list[Report], bytes]:
        """The reports of the whole lines in `data`, and a rest of under 64 KiB to put before the next data.

        The rest is opaque: it is not always the end of `data`. With `final`, the last line needs no newline.
        Raises CollectorError for a pattern that is too slow, or a marked line that is wrong.
        """
        block, rest = lines.whole_lines(data, final)
        entries: list[str | Report] = []
        for line in self._candidates(block):
            text, report = pushed.read_pushed(line.decode(errors="replace"), self.names)
            if not self._only_pushed:
                entries += lines.prints(text)
            if report:
                entries.append(report)
        read = iter(self._read_texts([entry for entry in entries if isinstance(entry, str)]))
        reports = [next(read) if isinstance(entry, str) else entry for entry in entries]
        return [report for report in reports if report.metrics or report.step is not None], rest

    def _candidates(self, block: bytes) -> list[bytes]:
        if self._only_pushed:
            return lines.lines_with(block, [pushed.SIGN])
        if self._patterns:
            return list(filter(None, block.split(b"\n")))
        return lines.lines_with(block, [pushed.SIGN, *self._printed.signs])

    def _read_texts(self, texts: list[str]) -> list[Report]:
        if not self._patterns:
            return list(map(self._printed.read, texts))
        hopeful = set(lines.lines_with("\n".join([*texts, ""]).encode(), self._printed.signs))
        reports = [self._printed.read(text) if text.encode() in hopeful else _NOTHING for text in texts]
        matched = zip(*(pattern.read(texts) for pattern in self._patterns), strict=True)
        return [self._overrule(report, values) for report, values in zip(reports, matched, strict=True)]

    def _overrule(self, printed: Report, matched: Sequence[dict[str, float]]) -> Report:
        """A metric with a group of its own comes from patterns alone, so that one can pick `Test acc` over `acc`."""
        if printed is _NOTHING and not any(matched):
            return printed
        own = self.names.report({name: value for values in matched for name, value in values.items()})
        metrics = {name: value for name, value in printed.metrics.items() if name not in self._claimed}
        return Report(metrics | own.metrics, printed.step if own.step is None else own.step)
