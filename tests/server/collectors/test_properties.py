"""What any curve, written in any format and cut anywhere, must give."""

import base64
import csv
import io
import itertools
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.events import record
from tests.server.collectors.files.test_reader import read
from tests.server.collectors.files.test_tensorboard_events import points
from tunery.v1.spec_pb2 import METRICS_SOURCE_FILE, MetricsSpec
from tunery_server.collectors import Cursor, Report, RunReader
from tunery_server.collectors.files import relay

few = settings(max_examples=30)
curves = st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1, max_size=5)
cuts = st.lists(st.integers(0, 1000), max_size=4)
notes = st.text(",;\t\"'{}[]\\\n\r aé", max_size=6)


def pieces(data, cuts):
    """(offset, bytes)"""
    ends = sorted({cut % len(data) for cut in cuts} | {0, len(data)})
    return [(start, data[start:end]) for start, end in itertools.pairwise(ends)]


def reports(curve):
    return [Report({"acc": value}, step) for step, value in enumerate(curve)]


@few
@given(curves, notes, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), cuts)
def test_a_csv_file_gives_its_numbers_whatever_its_text_cells_hold(curve, note, delimiter, quoting, cuts):
    rows = [("note", "step", "acc"), *((f"n{note}", step, value) for step, value in enumerate(curve))]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    assert read("a.csv", *pieces(text.getvalue().encode(), cuts)) == reports(curve)


@few
@given(curves, notes, st.sampled_from([None, 2]), st.booleans(), cuts)
def test_a_json_file_gives_its_numbers_whatever_its_strings_hold(curve, note, indent, as_list, cuts):
    rows = [{"note": note, "step": step, "acc": value} for step, value in enumerate(curve)]
    text = "\n".join(json.dumps(each, indent=indent, ensure_ascii=False) for each in ([rows] if as_list else rows))
    assert read("a.json", *pieces(text.encode(), cuts)) == reports(curve)


@few
@given(curves, st.binary(max_size=30), st.integers(0, 5), cuts)
def test_an_event_file_gives_its_scalars_whatever_lies_between_its_records(curve, junk, place, cuts):
    records = [record(step, acc=value) for step, value in enumerate(curve)]
    records.insert(place, junk)
    found = points([("events", *piece) for piece in pieces(b"".join(records), cuts)])
    assert found == [("acc", step, value) for step, value in enumerate(curve)]


def relayed(log, cuts):
    reader, cursor = RunReader(MetricsSpec(source=METRICS_SOURCE_FILE), ["acc"]), Cursor()
    found, shown = [], b""
    for start, data in pieces(log, cuts):
        last = reader.read("job", cursor, data, final=start + len(data) == len(log), is_whole=True)
        found, shown = found + last.reports, shown + last.log
    return found, shown, last.problem


OPENING = f"[{relay.mark('job')} ".encode()


@few
@given(curves, st.text("[]\r\n tunery-a=1", max_size=10).map(str.encode), cuts, cuts)
def test_a_relayed_file_and_the_programs_own_output_are_told_apart(curve, noise, file_cuts, log_cuts):
    file = "".join(f"step={step} acc={value}\n" for step, value in enumerate(curve)).encode()
    lines = [
        b"%bfile %b %d] %b\n" % (OPENING, base64.b64encode(b"log"), start, base64.b64encode(data))
        for start, data in pieces(file, file_cuts)
    ]
    assert relayed(noise.join([b"", *lines, b""]), log_cuts) == (reports(curve), noise * (len(lines) + 1), "")


WORDS = [OPENING, b"file bG9n ", b"0] ", b"7] ", b"YWNjPTEK", b"evaluation] ", b"training]", b"\n", b"[", b"acc=2"]


@few
@given(st.lists(st.sampled_from(WORDS) | st.binary(min_size=1, max_size=3), min_size=1).map(b"".join), cuts)
def test_damaged_lines_of_the_relay_read_the_same_wherever_the_log_is_cut(log, cuts):
    assert relayed(log, cuts)[0] == relayed(log, [])[0]
