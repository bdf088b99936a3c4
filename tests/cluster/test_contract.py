import contextlib
import os
import socket

import pytest

from tests.cluster.access import maker
from tunery_workers import WorkerContext
from tunery_workers.contract import WorkerContract


class OnCluster(WorkerContract):
    kind = None
    # It takes four Pods for each kind. `TestKubernetes` has a shorter one.
    test_a_child_starts_from_a_copy_of_its_parents_outputs_that_is_made_once = None
    # test_fetch.py has a longer one, of code that all the kinds share.
    test_outputs_can_be_read_and_no_link_is_followed = None

    @pytest.fixture
    def own_settings(self):
        return {}

    @pytest.fixture
    def make_worker(self, cluster, volume, secret, own_settings, request):
        # Removing outputs costs a Pod, so only the tests that are about them have any.
        has_outputs = "_kept_outputs" in request.fixturenames or "at_once" in request.node.name
        storage = {"claim": volume[0]} if has_outputs else None
        return maker(self.kind, cluster.settings(storage=storage, secrets=secret[0], **own_settings))

    @pytest.fixture
    def offered_secret(self, secret):
        return "API_KEY", secret[1]

    @pytest.fixture
    def unreachable_worker(self, cluster, tmp_path):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            kubeconfig = cluster.write_kubeconfig(tmp_path / "away", f"https://127.0.0.1:{closed.getsockname()[1]}")
            make = maker(self.kind, cluster.settings(kubeconfig=kubeconfig))
            with contextlib.closing(make(WorkerContext(name="away", scope="a", home=tmp_path))) as worker:
                yield worker


class TestKubernetes(OnCluster):
    kind = "kubernetes"

    def test_a_child_starts_from_a_copy_of_its_parents_outputs(self, bench_of, volume):
        bench = bench_of(storage={"claim": volume[0]})
        (parent := volume[1] / "tunery" / bench.study / "7").mkdir(parents=True)
        (parent / "file").write_text("a\n")
        assert bench.run('echo b >> "$OUT/file"; cat "$OUT/file"', parent=f"{bench.study}/7")[1] == b"a\nb\n"
        assert (parent / "file").read_text() == "a\n"


def without(beginnings):
    """Leaves out tests, since each costs Pods, unless the whole contract is asked for."""

    def leave_out(suite):
        for beginning in beginnings.split() if not os.environ.get("TUNERY_TEST_WHOLE_CONTRACT") else ():
            (name,) = (each for each in dir(WorkerContract) if each.startswith(f"test_{beginning}"))
            setattr(suite, name, None)
        return suite

    return leave_out


# These prove code that all the kinds share, so `TestKubernetes` is enough.
@without("""
    delete_outputs_removes outputs_outlive a_job_for_many_trials the_program_runs_where private_variables
    a_secret_is_neither poll_leaves_out managers_that_submit_at_once a_cursor_can an_empty_read close_can_be_repeated
    one_poll_reports a_long_log submitting_again a_program_that_does_not_exist the_log_holds_both a_secret_reaches
""")
@pytest.mark.usefixtures("operators")
class WithOperator(OnCluster):
    pass


# A TFJob and a PyTorchJob differ only in their names and roles, so each runs a part of what is left.
@without("a_new_instance_adopts a_job_can_be_cancelled cancel_ends_all")
class TestTFJob(WithOperator):
    kind = "tfjob"


@without("arguments_arrive variables_arrive the_program_runs_in submit_makes cancel_does_not clean_up_removes")
class TestPyTorchJob(WithOperator):
    kind = "pytorchjob"


class TestTrainJob(WithOperator):
    kind = "trainjob"

    @pytest.fixture
    def own_settings(self, runtime):
        return runtime


@pytest.mark.usefixtures("adaptdl")
class TestAdaptDL(WithOperator):
    kind = "adaptdl"
