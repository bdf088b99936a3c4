"""A PostgreSQL server of the test's own, with a witness in it that notes what only a study's driver may write."""

import subprocess
import tempfile

import psycopg

from tests.rig import ROOT

# A manager's connections are named `tunery PID ...`, and a driver `HOST:PID:...`.
_WITNESS = """
CREATE TABLE trespasses (what text);
CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    writer text := split_part(current_setting('application_name'), ' ', 2);
    driver text := (SELECT split_part(s.driver, ':', 2) FROM studies s WHERE s.id = NEW.study_id);
BEGIN
    IF TG_OP = 'UPDATE' AND OLD.state = 'ended' AND NEW.state <> 'ended' THEN
        INSERT INTO trespasses VALUES (format('manager %s revived %s, which had ended', writer, NEW.job));
    ELSIF driver IS DISTINCT FROM writer AND (TG_OP = 'INSERT'
        OR (OLD.state, OLD.open, OLD.log_cursor) IS DISTINCT FROM (NEW.state, NEW.open, NEW.log_cursor)) THEN
        INSERT INTO trespasses VALUES (format('manager %s wrote to %s, whose driver was %L', writer, NEW.job, driver));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER witness AFTER INSERT OR UPDATE ON runs FOR EACH ROW EXECUTE FUNCTION witness();
"""


class Postgres:
    def __init__(self):
        # Not under pytest's folder, which the server's own user may not enter.
        self.folder = tempfile.mkdtemp(prefix="tunery-faults-postgres-")
        self.url = self._script("start").strip()
        self._databases = 0

    def new_database(self):
        self._databases += 1
        query(self.url, f"CREATE DATABASE faults{self._databases}")
        return self.url.replace("/postgres?", f"/faults{self._databases}?")

    def restart(self, mode):
        self._script("restart", mode)

    def become_base_backup_of(self, other):
        self._script("clone", other.folder)

    def close(self):
        self._script("stop")

    def _script(self, verb, *more):
        command = [ROOT / "scripts/postgres", verb, self.folder, *more]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def query(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def add_witness(url):
    """Once a manager has made the tables."""
    query(url, _WITNESS)


def trespasses(url):
    return [what for (what,) in query(url, "SELECT what FROM trespasses")]


class Runs:
    """Keeps its connection, since it is asked often."""

    def __init__(self, url):
        self._url, self._connection = url, None

    def is_closed(self, job):
        try:
            self._connection = self._connection or psycopg.connect(self._url, autocommit=True)
            return self._connection.execute("SELECT open FROM runs WHERE job = %s", [job]).fetchall() == [(False,)]
        except psycopg.OperationalError:
            return self.close()

    def close(self):
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
