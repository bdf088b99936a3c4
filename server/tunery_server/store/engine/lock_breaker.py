"""On PostgreSQL, takes their locks from managers that are frozen or cut off in the middle of a transaction.

PostgreSQL's own time-out ends one idle transaction at a time, and a frozen manager may have twenty in line for one
lock. So each manager keeps one more connection, its heartbeat, which is never quiet for long, and a manager whose
heartbeat has gone quiet loses all its transactions at once. One that is only slow inside a transaction keeps them.
"""

import sqlalchemy as sa

from tunery_server.store.engine.database import Database
from tunery_server.store.engine.outages import OutageError
from tunery_server.store.engine.postgresql import OwnConnection

_NAME = sa.text("SELECT set_config('application_name', current_setting('application_name') || ' heartbeat', false)")
_EVICT = sa.text("""
    WITH sessions AS (SELECT * FROM pg_stat_activity WHERE datname = current_database())
    SELECT pg_terminate_backend(busy.pid)
    FROM sessions busy
    WHERE busy.xact_start IS NOT NULL AND busy.usename = current_user
      AND EXISTS (SELECT FROM sessions WHERE wait_event_type = 'Lock')
      AND (SELECT max(query_start) FROM sessions WHERE application_name = busy.application_name || ' heartbeat')
          < statement_timestamp() - make_interval(secs => :silence)
""")


class LockBreaker:
    """For one thread. Its connection is outside the pool, all of which may be waiting for a lock."""

    def __init__(self, database: Database, silence: float) -> None:
        self._connection = OwnConnection(database.engine, _NAME)
        self._silence = silence

    def evict(self) -> int:
        """Returns how many transactions it has ended. It ends none unless somebody waits for a lock."""
        try:
            return sum(self._connection.get().scalars(_EVICT, {"silence": self._silence}))
        except (sa.exc.DBAPIError, sa.exc.TimeoutError):
            self.close()
            raise OutageError("the database is not available") from None

    def close(self) -> None:
        self._connection.close()
