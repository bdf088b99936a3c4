"""Which variables a job does not inherit from the machine that it runs on. Pure."""

import functools
from collections.abc import Collection, Mapping

from tunery.credentials import credentials_in

_HARMLESS = {"TUNERY_HOME", "TUNERY_HOST_ID", "TUNERY_TLS_CA", "TUNERY_URL"}
_LONG_VALUE = 16
"""A shorter one, such as the password `tunery`, may be another variable's value by chance."""


def withheld_variables(
    environ: Mapping[str, str], logins: Collection[str] = (), values: Collection[str] = ()
) -> frozenset[str]:
    """tunery's own variables, libpq's passwords, the `logins`, and any other that holds the same as one of these.

    `values` are further credentials of the manager. tunery's variables are withheld unless they are known to be
    harmless, which also covers a manager that is itself a trial.
    """
    return _withheld(tuple(environ.items()), tuple(logins), tuple(values))


@functools.lru_cache(maxsize=8)
def _withheld(
    variables: tuple[tuple[str, str], ...], logins: tuple[str, ...], values: tuple[str, ...]
) -> frozenset[str]:
    """Every job asks, and the environment seldom changes."""
    environ = dict(variables)
    held = {name: {each.value for each in credentials_in(name, value)} for name, value in environ.items()}
    names = {name for name in environ if name.startswith("TUNERY_") and name not in _HARMLESS}
    names |= {name for name in environ if name.startswith("PG") and name.isalpha() and held[name]}
    own = {*values, *(environ.get(name, "") for name in logins), *(each for name in names for each in held[name])}
    long = [each for each in own if len(each) >= _LONG_VALUE]
    copies = {name for name, value in environ.items() if held[name] & own or any(each in value for each in long)}
    return frozenset({*names, *logins, *copies})
