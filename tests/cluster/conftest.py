import contextlib
import os
from unittest import mock

import pytest

from tests import rig
from tests.cluster.access import Cluster, maker
from tests.cluster.proxy import Proxy
from tunery_workers.contract import Bench

PLATFORM_DATA = os.environ.get("TUNERY_TEST_PLATFORM_DATA") or rig.ROOT.parent / "shared" / "platforms" / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    """Tidying up leaves the outputs, since removing them costs a Pod and the volumes are temporary."""
    with mock.patch("tunery_workers.kubernetes.outputs.folders.OutputFolders.delete"):
        return (yield)


@pytest.fixture(scope="session")
def cluster():
    """A namespace for this process, on the cluster that the tests were pointed at."""
    names = ("TUNERY_TEST_KUBECONFIG", "TUNERY_TEST_IMAGE")
    if not all(map(os.environ.get, names)):
        rig.missing(f"no Kubernetes: set {' and '.join(names)}, as `tests/cluster/testcluster up FOLDER` prints them")
    with Cluster(*map(os.environ.get, names)) as cluster:
        yield cluster


@pytest.fixture
def own_cluster(cluster):
    """A namespace for one test, which may then set a quota there."""
    with Cluster(cluster.kubeconfig, cluster.image) as own:
        yield own


@pytest.fixture(scope="session")
def crds(cluster):
    from tests.cluster.operators import install_crds

    if not os.path.isdir(PLATFORM_DATA):
        rig.missing("no CRDs: set TUNERY_TEST_PLATFORM_DATA to a folder that has them in kubeflow/ and adaptdl/")
    install_crds(cluster.kubeconfig, PLATFORM_DATA)


@pytest.fixture(scope="session")
def _operators(cluster, crds):
    from tests.cluster.operators import Operators

    with Operators(cluster.kubeconfig, cluster.namespace) as operators:
        yield operators


@pytest.fixture
def operators(_operators):
    """The stand-ins, in the namespace of `cluster`."""
    yield _operators
    violations, _operators.violations[:] = list(_operators.violations), []
    assert violations == []


@pytest.fixture(scope="session")
def adaptdl(cluster, crds, tmp_path_factory):
    """The real controller, for every namespace."""
    from tests.cluster.operators.adaptdl import AdaptDL

    if not (prefix := os.environ.get("TUNERY_TEST_ADAPTDL")):
        rig.missing("no AdaptDL: set TUNERY_TEST_ADAPTDL, as `tests/cluster/testcluster up FOLDER` prints it")
    (scheduler := AdaptDL(cluster, prefix)).start(tmp_path_factory.mktemp("adaptdl"))
    return scheduler


@pytest.fixture(autouse=True)
def _adaptdl_for_its_kind(request):
    if hasattr(request.node, "callspec") and request.node.callspec.params.get("kind") == "adaptdl":
        request.getfixturevalue("adaptdl")


@pytest.fixture(scope="session")
def volume(cluster, tmp_path_factory):
    """A claim's name, and the folder behind it."""
    folder = tmp_path_factory.mktemp("volume")
    return cluster.add_claim(folder), folder


@pytest.fixture(scope="session")
def secret(cluster):
    """The setting that offers API_KEY, and its value."""
    cluster.create("secrets", {"metadata": {"name": "keys"}, "stringData": {"api": "s3cret-value"}})
    return {"API_KEY": {"secret": "keys", "key": "api"}}, "s3cret-value"


@pytest.fixture(scope="session")
def runtime(cluster, crds):
    """The settings for a runtime that, like the stock ones, restarts a container that fails."""
    from tests.cluster.operators import stock_runtime

    cluster.create("trainingruntimes", stock_runtime("stock", cluster.image))
    return {"runtime": "stock", "runtime_kind": "TrainingRuntime"}


@pytest.fixture
def bench_of(cluster, tmp_path):
    """Makes a worker of any kind, with the contract suite's steps."""
    with contextlib.ExitStack() as benches:

        def make(kind="kubernetes", on=cluster, **settings):
            bench = Bench(maker(kind, on.settings(**settings)), tmp_path, rig.PATIENCE)
            return benches.enter_context(contextlib.closing(bench))

        yield make


@pytest.fixture
def proxy(cluster, tmp_path):
    with contextlib.closing(Proxy(cluster, tmp_path)) as proxy:
        yield proxy


@pytest.fixture
def database(home):
    """One kind of database is enough here."""
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def client_of(cluster, start_manager, connect):
    """Starts a manager whose one worker, `cluster`, is of any kind. Its studies are deleted after the test."""
    clients = []

    def make(kind="kubernetes", on=cluster, **settings):
        clients.append(connect(start_manager({"workers": {"cluster": {"kind": kind, **on.settings(**settings)}}})))
        return clients[-1]

    yield make
    for client in clients:
        for study in client.list_studies():
            study.delete()
