from tests.workers.hosted.suite import HostedContract


class TestDltsWorker(HostedContract):
    pass
