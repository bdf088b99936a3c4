"""A real Jupyter kernel, driven as a notebook drives it."""

import contextlib
import os
import sys
import tempfile
from dataclasses import dataclass, field

from tests import rig

CELL = """
import tunery

class Parabola:
    def __init__(self, lowest):
        self.lowest = lowest

    def __call__(self, x):
        return (x - self.lowest) ** 2

def make_objective(curve):
    def objective(trial):
        import scaling
        print("training", trial.number)
        trial.report(9, step=1)
        return scaling.double(curve(trial["x"]))
    return objective
"""


@dataclass
class Shown:
    """What a cell shows."""

    stdout: str = ""
    stderr: str = ""
    displays: list = field(default_factory=list)
    """Each message's type, with its data."""
    error: str = ""
    traceback: str = ""


class Kernel:
    def __init__(self, manager, client):
        self._client = client
        self.interrupt = manager.interrupt_kernel

    def start(self, code):
        return self._client.execute(code)

    def finish(self, cell):
        shown = Shown()
        while True:
            message = self._client.get_iopub_msg(timeout=2 * rig.PATIENCE)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != cell:
                continue
            if kind == "stream":
                setattr(shown, content["name"], getattr(shown, content["name"]) + content["text"])
            elif kind in ("display_data", "update_display_data"):
                shown.displays.append((kind, content["data"]))
            elif kind == "error":
                shown.error, shown.traceback = content["ename"], "\n".join(content["traceback"])
            elif kind == "status" and content["execution_state"] == "idle":
                return shown

    def run(self, code):
        shown = self.finish(self.start(code))
        assert not shown.error, shown.traceback
        return shown


@contextlib.contextmanager
def start_kernel(**options):
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import KernelManager

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        manager = KernelManager(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel.json")
        manager._kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])
        manager.start_kernel(env={**os.environ, "IPYTHONDIR": folder}, **options)
        stack.callback(manager.shutdown_kernel, now=True)
        client = manager.client()
        client.start_channels()
        stack.callback(client.stop_channels)
        client.wait_for_ready(timeout=rig.PATIENCE)
        yield Kernel(manager, client)


def check_function_runs_on(worker, manager, study, tmp_path):
    """Two trials, of a closure over a cell's class, which imports a module that only the kernel can find."""
    library = rig.write_files(tmp_path / "library", {"scaling.py": "def double(value):\n    return 2 * value\n"})
    with start_kernel() as kernel:
        kernel.run(f"import sys; sys.path.append({str(library)!r})")
        kernel.run(CELL)
        kernel.run(f"study = tunery.connect({str(manager.address)!r}).get_study({study.name!r})")
        kernel.run(f"study.optimize(make_objective(Parabola(0.3)), workers=[{worker!r}], n_jobs=2, max_trials=2)")
    trials = study.list_trials()
    assert [(trial.state, trial.worker) for trial in trials] == [("succeeded", worker)] * 2
    for trial in trials:
        assert trial.metrics == {"loss": 2 * (trial["x"] - 0.3) ** 2}
        assert [point.value for point in trial.metric_log()] == [9]
        assert f"training {trial.number}\n" in trial.logs()
