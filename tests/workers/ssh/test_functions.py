from tests.kernels import check_function_runs_on
from tests.rig import on_sqlite, spec


@on_sqlite
def test_a_function_from_a_notebook_runs_over_ssh(start_manager, connect, sshd, tmp_path):
    manager = start_manager({"workers": {"lab": {"kind": "ssh", **sshd.settings()}}}, embedded=True)
    check_function_runs_on("lab", manager, connect(manager).create_study(spec()), tmp_path)
