"""Runs a decoded call, whichever edge it came through: checks it, authorises it, and explains its failure."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from tunery.errors import TuneryError, UnauthenticatedError
from tunery.v1 import manager_pb2
from tunery_server.api.auth.access import Access
from tunery_server.api.auth.caller import Caller
from tunery_server.api.call_metrics import CallMetrics
from tunery_server.api.methods.call import Call, check_texts, identify
from tunery_server.api.methods.streams import MAX_STREAMS
from tunery_server.studies import event_log
from tunery_server.studies.repository import Repeated

log = logging.getLogger(__name__)

SERVICE = manager_pb2.DESCRIPTOR.services_by_name["ManagerService"]
MAX_CALLS = MAX_STREAMS + 300
"""How many threads an edge may have."""


class Dispatcher:
    """Its calls block, and raise only `TuneryError`. `caller` is what `Access.authenticate` returned."""

    def __init__(self, groups: Sequence[object], access: Access) -> None:
        """Each method of the service is the attribute of its name in one of `groups`."""
        self.access = access
        self.call_metrics = CallMetrics()
        self._functions: dict[str, Callable[[Any, Call], Any]] = {
            name: next(getattr(group, name) for group in groups if hasattr(group, name))
            for name in SERVICE.methods_by_name
        }

    def call(self, method: str, request: Any, caller: Caller, is_active: Callable[[], bool]) -> Any:
        started, code = time.perf_counter(), "OK"
        try:
            return self._begin(method, request, caller, is_active)
        except Repeated as repeated:
            return GetMessageClass(SERVICE.methods_by_name[method].output_type).FromString(repeated.reply)
        except Exception as error:
            code = (failure := _explain(error, method, is_active)).code
            raise failure from None
        finally:
            self.call_metrics.note_call(method, code, time.perf_counter() - started)

    def stream(self, method: str, request: Any, caller: Caller, is_active: Callable[[], bool]) -> Iterator[Any]:
        """It ends with an error once the caller's token is revoked, or its session has ended."""

        def is_wanted() -> bool:
            return is_active() and not self.access.why_revoked(caller)

        self.call_metrics.open_stream(method)
        code = "OK"
        try:
            for reply in self._begin(method, request, caller, is_wanted):
                if self.access.why_revoked(caller):
                    break
                yield reply
            if reason := self.access.why_revoked(caller):
                raise UnauthenticatedError(reason)
        except Exception as error:
            code = (failure := _explain(error, method, is_active)).code
            raise failure from None
        finally:
            self.call_metrics.close_stream(method, code)

    def _begin(self, method: str, request: Any, caller: Caller, is_active: Callable[[], bool]) -> Any:
        event_log.caller.set(caller.name)
        check_texts(request)
        self.access.authorize(caller, method, request)
        call = Call(request=identify(method, request, caller), caller=caller, is_active=is_active)
        return self._functions[method](request, call)


def _explain(error: Exception, method: str, is_active: Callable[[], bool]) -> TuneryError:
    if isinstance(error, TuneryError):
        return error
    if is_active():
        log.error("%s failed", method, exc_info=error, extra={"by": event_log.caller.get()})
    return TuneryError(f"the manager failed in {method} ({type(error).__name__}); its log says more")
