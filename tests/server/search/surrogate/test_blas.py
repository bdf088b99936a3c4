import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from tunery_server.search.surrogate.blas import single_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_threads_come_back_when_the_last_holder_leaves_in_whatever_order():
    first, second = single_blas_thread(), single_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = blas_threads()
        second.__exit__(None, None, None)
        assert (during, blas_threads()) == ({1}, {2})
