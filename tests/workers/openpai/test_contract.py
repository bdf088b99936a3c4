from tests.workers.hosted.suite import HostedContract


class TestOpenPaiWorker(HostedContract):
    pass
