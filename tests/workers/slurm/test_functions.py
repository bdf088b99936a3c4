from tests.kernels import check_function_runs_on
from tests.rig import on_sqlite, spec


@on_sqlite
def test_a_function_from_a_notebook_runs_on_slurm(start_manager, connect, direct, tmp_path):
    manager = start_manager({"workers": {"hpc": {"kind": "slurm", **direct}}}, embedded=True)
    check_function_runs_on("hpc", manager, connect(manager).create_study(spec()), tmp_path)
