"""What a function's job runs. It travels with the function, and must work from Python 3.6 on, with no library.

Its argument is the version of Python that pickled the function. Compiled code of another would crash this one.
"""

import sys


def main() -> None:
    wanted, here = sys.argv[1], f"{sys.version_info[0]}.{sys.version_info[1]}"
    if here != wanted:
        sys.exit(
            f"tunery: error: the Python versions differ: the function is from Python {wanted}, and {sys.executable} "
            f"on this worker is Python {here}. Name a Python {wanted} with `python=`, or activate one in `setup`"
        )
    try:
        from tunery.functions import job_main
    except ImportError as error:
        sys.exit(
            f"tunery: error: {sys.executable} on this worker has no tunery that runs functions ({error}). "
            "Install it there, or name another Python with `python=`"
        )
    job_main.main()


if __name__ == "__main__":
    main()
