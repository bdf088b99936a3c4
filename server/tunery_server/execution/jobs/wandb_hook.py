"""Reports what a program gives the real `wandb` as its trial's metrics, and keeps that library offline.

tunery gives this file to a job as the module `sitecustomize`, so it is plain Python 3.6. It changes nothing until the
program imports `wandb`. The parameters need no hook: wandb reads them from the file in WANDB_SWEEP_PARAM_PATH.
"""

import atexit
import functools
import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PRIMARY_MARK = os.path.join(_FOLDER, "has-primary-run")
_MAY_CONNECT = os.environ.get("TUNERY_WANDB_MODE", "offline") != "offline"
_LOCAL_MODES = ("offline", "dryrun", "disabled")
_SWEEP_ID = "tunery"
_LOG_LINK = os.environ.get("TUNERY_LOG_LINK", "")
# A longer line could be mixed with another process's.
_LINE_BYTES = 4000
# With `.first` after it, a name must still be one that tunery takes.
_LONGEST_NAME = 122

_exit_codes = []  # type: Any


class Reporter:
    """Follows one wandb run. Its rules for steps, rows and the summary are wandb's."""

    def __init__(self, is_primary: bool) -> None:
        self._is_primary = is_primary
        self._step = 0
        self._has_steps = False
        self._row = {}  # type: Any
        self._totals = {}  # type: Any
        self._aggregates = {}  # type: Any
        self._final = {}  # type: Any
        self._reported = set()  # type: Any
        if is_primary:
            open(_PRIMARY_MARK, "a").close()

    @property
    def counts(self) -> bool:
        """Where every rank or fold has a run, the values would come several times, and contradict each other."""
        return self._is_primary or not os.path.exists(_PRIMARY_MARK)

    def log(self, data: Any, step: Any = None, commit: Any = None) -> None:
        if step is not None:
            if step < self._step:
                return  # wandb drops it too, and says so.
            if step > self._step:
                self._flush()
            self._step, self._has_steps = int(step), True
        self._row.update(_numbers(data))
        commits = step is None if commit is None else commit
        # wandb holds a row with a step until the next step, which is too late for early stopping.
        if commits or step is not None:
            self._flush()
        self._step += bool(commits)

    def define_metric(self, name: str, summary: Any) -> None:
        if summary:
            self._aggregates[name] = summary.lower().split(",")

    def update_summary(self, data: Any) -> None:
        """What overrides a logged metric waits for the end, so that the curve holds only what was logged."""
        numbers = _numbers(data)
        self._final.update({name: value for name, value in numbers.items() if name in self._totals})
        self._report({name: value for name, value in numbers.items() if name not in self._totals})

    def finish(self, summary: Any = None) -> None:
        """`summary` is wandb's own, which also has what wandb read from TensorBoard's event files."""
        self._flush()
        unseen = {name: value for name, value in _numbers(summary or {}).items() if name not in self._reported}
        final, self._final = self._final, {}
        self._report({**unseen, **final})

    def _flush(self) -> None:
        row, self._row = self._row, {}
        for name, value in list(row.items()):
            self._final.pop(name, None)
            totals = self._add_to_totals(name, value)
            kinds = [kind for kind in self._aggregates_of(name) if kind in totals]
            row.update({f"{name}.{kind}": totals[kind] for kind in kinds})
            # A pattern such as `val/*` covers losses and scores alike, so only a metric's own name sets its result.
            if len(kinds) == 1 and name in self._aggregates and totals[kinds[0]] != value:
                self._final[name] = totals[kinds[0]]
        self._report(row)

    def _add_to_totals(self, name: str, value: float) -> Any:
        totals = self._totals.setdefault(name, {})
        if value == value:  # Not NaN.
            count = totals.get("count", 0) + 1
            mean = totals.get("mean", 0) + (value - totals.get("mean", 0)) / count
            lowest, highest = min(totals.get("min", value), value), max(totals.get("max", value), value)
            totals.update(count=count, mean=mean, min=lowest, max=highest, first=totals.get("first", value), last=value)
        return totals

    def _aggregates_of(self, name: str) -> Any:
        patterns = [each for each in self._aggregates if each.endswith("*") and name.startswith(each[:-1])]
        return self._aggregates.get(name if name in self._aggregates else max(patterns, key=len, default=""), [])

    def _report(self, numbers: Any) -> None:
        if not (numbers and self.counts):
            return
        self._reported.update(numbers)
        # tunery would average over it as over `fold`, but in W&B it mostly tells training from validation.
        numbers = {name: value for name, value in numbers.items() if name.lower() != "split"}
        # A row may take several lines, and whichever counter the study takes for its step must be on the first.
        pairs = sorted(numbers.items(), key=lambda pair: not pair[0].lower().endswith(("step", "epoch")))
        _write([("_step", self._step)] * self._has_steps + pairs)


def _numbers(data: Any, prefix: str = "") -> Any:
    """By their names in W&B, which joins the keys of nested dicts with dots. Tables, images and text are left out."""
    found = {}  # type: Any
    for key, value in data.items():
        name = prefix + str(key)
        if isinstance(value, dict):
            found.update({} if "_type" in value or name.startswith("_") else _numbers(value, name + "."))
        elif name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME and not name.startswith("_"):
            found[name] = _number(value)
    return {name: value for name, value in found.items() if value is not None}


def _number(value: Any) -> Any:
    try:
        plain = value.item() if hasattr(value, "item") else value
        return None if isinstance(plain, (bool, str, bytes)) else float(plain)
    except Exception:  # Each library has its own error for a tensor of several numbers.
        return None


def _write(pairs: Any) -> None:
    text = json.dumps({"metrics": dict(pairs)})
    if len(text) > _LINE_BYTES:
        _write(pairs[: len(pairs) // 2])
        _write(pairs[len(pairs) // 2 :])
        return
    line = f"tunery-report: {text}\n".encode()
    if _is_log(7):
        os.write(7, line)
    elif _is_log(_LOG_LINK) and not os.path.isfile(_LOG_LINK):
        # A process that Python started has lost 7. In a plain file, the job would write over the line.
        log = os.open(_LOG_LINK, os.O_WRONLY | os.O_NOCTTY)
        os.write(log, line)
        os.close(log)
    else:
        os.write(1, line)


def _is_log(file: Any) -> bool:
    """A command may redirect its output, so the job keeps its log open as 7 too."""
    return os.environ.get("TUNERY_LOG_ID", "none") == _id_of(file)


def _id_of(file: Any) -> str:
    try:
        found = os.stat(file)
    except OSError:
        return ""
    return f"{found.st_dev}:{found.st_ino}"


class WandbPatch:
    """Changes the imported library. The classes are changed, so a run that is sent to another process reports too."""

    def __init__(self, wandb: Any) -> None:
        self._wandb = wandb
        self._reporters = {}  # type: Any
        self._run_class = importlib.import_module("wandb.sdk.wandb_run").Run

    def apply(self) -> None:
        self._follow("log", Reporter.log)
        self._follow("define_metric", _on_define_metric)
        self._follow("_summary_update_callback", _on_summary_update)
        _wrap(self._run_class, "_finish", self._finish)
        _wrap(self._wandb, "init", self._init)
        self._run_class.sweep_id = property(lambda run: _SWEEP_ID)
        # The second name is that of wandb before 0.19.
        for name in "update_from_env_vars", "_apply_env_vars":
            if hasattr(self._wandb.Settings, name):
                _wrap(self._wandb.Settings, name, _read_variables)
        self._wandb.sweep = lambda *args, **kwargs: _SWEEP_ID
        self._wandb.agent = self._agent
        if not _MAY_CONNECT:
            self._wandb.login = lambda *args, **kwargs: True
            self._wandb.Api = _OfflineApi

    def _follow(self, method: str, listener: Any) -> None:
        """After each call of a run's method, `listener` gets the run's reporter and the same arguments."""

        def followed(original: Any, run: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(run, *args, **kwargs)
            listener(self._reporter_of(run), *args, **kwargs)
            return result

        _wrap(self._run_class, method, followed)

    def _reporter_of(self, run: Any) -> Any:
        if run not in self._reporters:
            # W&B's recipe for cross-validation clears its variables for the folds' runs, to keep them out of the sweep.
            is_in_sweep = "WANDB_SWEEP_ID" in os.environ
            self._reporters[run] = Reporter(is_primary=is_in_sweep and os.environ.get("RANK", "0") in ("0", "-1"))
            # Handlers run in reverse, so this one comes before wandb's own.
            atexit.register(self._at_exit, run)
        return self._reporters[run]

    def _init(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not _MAY_CONNECT:
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # The script may have cleared wandb's variables.
            settings = kwargs.get("settings")
            in_settings = settings.get("mode") if isinstance(settings, dict) else getattr(settings, "mode", None)
            asked = [kwargs["mode"]] if kwargs.get("mode") else [in_settings, os.environ.get("WANDB_MODE")]
            kwargs["mode"] = "disabled" if "disabled" in asked else "offline"
        # W&B's server names a run, so offline it would have none, and scripts build paths from it.
        os.environ.setdefault("WANDB_NAME", "trial-" + os.environ.get("TUNERY_TRIAL", "0"))
        run = original(*args, **kwargs)
        if not run.disabled:
            self._reporter_of(run)
        return run

    def _finish(self, original: Any, run: Any, *args: Any, **kwargs: Any) -> Any:
        # Online, finishing waits for uploads, and the trial's result should not.
        self._reporter_of(run).finish()
        exit_code = kwargs.get("exit_code", args[0] if args else None)
        if self._reporter_of(run).counts:
            _exit_codes[:] = [exit_code] if exit_code else []  # A script may try again in a new run.
        result = original(run, *args, **kwargs)
        items = getattr(getattr(run, "_final_summary", None), "item", ())
        summary = {each.key or ".".join(each.nested_key): json.loads(each.value_json) for each in items}
        self._reporter_of(run).finish(summary)
        return result

    def _at_exit(self, run: Any) -> None:
        self._reporter_of(run).finish()
        if self._wandb.patched["tensorboard"] and run is self._wandb.run:
            run.finish()

    def _agent(self, sweep_id: Any, function: Any = None, *args: Any, **kwargs: Any) -> None:
        """For a script that starts its own sweep. A trial is one run of it."""
        if function is None:
            raise RuntimeError("tunery is this trial's agent; run the training script, not one that calls wandb.agent")
        function()
        self._wandb.finish()


def _fail_if_marked() -> None:
    """`wandb.finish(exit_code=1)` marks a run as failed, though its script goes on to end well."""
    if _exit_codes:
        print(f"tunery: the script finished its W&B run with the exit code {_exit_codes[-1]}", file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def _wrap(owner: Any, name: str, wrapper: Any) -> None:
    """`wrapper` takes the original function before the call's arguments."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def _on_define_metric(reporter: Reporter, name: str, *args: Any, **kwargs: Any) -> None:
    options = dict(zip(("step_metric", "step_sync", "hidden", "summary"), args), **kwargs)  # noqa: B905
    reporter.define_metric(name, options.get("summary"))


def _on_summary_update(reporter: Reporter, summary_record: Any) -> None:
    reporter.update_summary({".".join(map(str, item.key)): item.value for item in summary_record.update})


def _read_variables(original: Any, settings: Any, environ: Any, *args: Any, **kwargs: Any) -> Any:
    """Scripts look for WANDB_SWEEP_ID, but wandb must not see it: W&B's server knows no such sweep."""
    seen = {name: value for name, value in environ.items() if name != "WANDB_SWEEP_ID"}
    if not _MAY_CONNECT and seen.get("WANDB_MODE") not in _LOCAL_MODES:
        seen["WANDB_MODE"] = "offline"
    return original(settings, seen, *args, **kwargs)


class _OfflineApi:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError("wandb.Api needs W&B's server; to allow that, set WANDB_MODE: online in the study's run.env")


class _Finder:
    """Finds `wandb` as the other finders do, and patches it once it has loaded."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "wandb" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        # Without the library, a folder of old runs that is named `wandb` is found, which has no origin.
        if spec and spec.has_location:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        WandbPatch(module).apply()


def _run_hidden_sitecustomize() -> None:
    """This file stands before any of the user's or the system's, of which Python would have run the first."""
    others = [each for each in sys.path if os.path.basename(each) != os.path.basename(_FOLDER)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if "WANDB_SWEEP_PARAM_PATH" in os.environ:
        os.environ.setdefault("WANDB_SWEEP_ID", _SWEEP_ID)
    # On another host, the link may lead to a stranger's file.
    if _id_of(7) and _id_of(7) == _id_of(_LOG_LINK):
        os.environ["TUNERY_LOG_ID"] = _id_of(7)
    atexit.register(_fail_if_marked)  # The first to be registered runs last.
    sys.meta_path.insert(0, _Finder())
    _run_hidden_sitecustomize()
