"""Event files, written by TensorBoard's own code."""

import base64
import io


def record(step=0, time=1.0, values=(), **scalars):
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    listed = [*values, *({"tag": tag, "simple_value": value} for tag, value in scalars.items())]
    RecordWriter(file := io.BytesIO()).write(
        Event(wall_time=time, step=step, summary={"value": listed}).SerializeToString()
    )
    return file.getvalue()


def appending(data):
    """A line of sh that adds to the trial's event file, in a folder such as Keras makes."""
    folder = '"$TUNERY_OUTPUT_DIR/logs/20260101-120000/validation"'
    return f"mkdir -p {folder}; echo {base64.b64encode(data).decode()} | base64 -d >> {folder}/events.out.tfevents.1"


def lagging_study():
    """A script whose trial 2 is worse than trial 1 from the start, and never ends by itself; and the study's keys."""
    good, bad = (b"".join(record(step, step, loss=base / step) for step in (1, 2, 4)) for base in (1, 8))
    lagging = f"{appending(bad[:-9])}; sleep 600"
    sections = {
        "metrics": "tensorboard",
        "early_stopping": {"name": "median", "settings": {"min_trials": 1, "min_reports": 1}},
    }
    return f'echo loss=0; if [ "$TUNERY_TRIAL" = 1 ]; then {appending(good)}; else {lagging}; fi', sections
