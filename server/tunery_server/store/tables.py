"""The schema. A change here needs a new revision in `tunery_migrations`; a test holds the two equal.

Times are seconds since the epoch, by the database's clock. There are no foreign keys, because a deleted
study's rows go in many short transactions, not in one cascade that would hold up every other study.
"""

import json
from typing import Any

import sqlalchemy as sa

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Json(sa.TypeDecorator[Any]):
    """JSON kept as text: PostgreSQL's own JSON types refuse NaN and rewrite numbers."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return "{}" if value == {} else _encode(value)

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return {} if value == "{}" else json.loads(value)


def _required(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


_HAS_OUTPUTS = sa.text("outputs IS NOT NULL")
_IS_REPEAT = sa.text("repeat_of IS NOT NULL")
_HAS_PLACE = sa.text("position IS NOT NULL")

metadata = sa.MetaData()

installation = sa.Table(
    "installation",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    *_required(sa.LargeBinary, "signing_key"),
    *_required(Json, "place"),
    *_required(sa.Text, "original_scope"),
)

homes = sa.Table(
    "homes",
    metadata,
    *_required(sa.Text, "pid_space", "host", "path"),
    *_required(sa.Integer, "pid"),
    *_required(sa.Double, "start_time"),
    sa.PrimaryKeyConstraint("pid_space", "pid"),
)

managers = sa.Table(
    "managers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_required(sa.Text, "host", "pid_space"),
    *_required(sa.Integer, "pid"),
    *_required(sa.Double, "renew_time", "expire_time"),
)

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *_required(sa.Text, "uid", "source", "state", "message", "limit_reached", "last_failure", "owner"),
    *_required(sa.Text, "original_scope", "timeline", "tracker_url"),
    *_optional(sa.Text, "name", "driver"),
    *_optional(sa.Integer, "shared_trials"),
    *_required(sa.Integer, "revision", "fence", "jobs", "failure_streak", "gainless_streak"),
    *_required(sa.Integer, "total", "pending", "running", "succeeded", "failed", "stopped", "infeasible"),
    *_required(sa.Integer, "queued", "client_launched", "failed_outside", "abandoned", "corrections", "best_trial"),
    *_required(sa.BigInteger, "version", "sweep"),
    *_required(sa.Integer, "first_seed", "confirming", "target_trial", "cost_rate"),
    *_required(Json, "noise", "ending"),
    *_required(sa.Boolean, "exhausted", "needs_driver", "has_repeats"),
    *_required(sa.Double, "active_time", "create_time", "update_time", "streak_start", "cost"),
    *_optional(sa.Double, "clock_start", "next_lapse", "due_time"),
    sa.Index("studies_by_name", "name", unique=True),
    sa.Index("studies_by_need", "needs_driver"),
    sa.Index("studies_by_driver", "driver"),
    sa.Index("studies_by_due_time", "due_time"),
    sqlite_autoincrement=True,
)

specs = sa.Table(
    "specs",
    metadata,
    *_required(sa.Integer, "study_id", "revision"),
    *_required(sa.LargeBinary, "spec"),
    *_required(sa.Double, "create_time"),
    sa.PrimaryKeyConstraint("study_id", "revision"),
)

applied_specs = sa.Table(
    "applied_specs",
    metadata,
    sa.Column("study_id", sa.Integer, primary_key=True, autoincrement=False),
    *_required(sa.LargeBinary, "spec"),
)

tracked_studies = sa.Table(
    "tracked_studies",
    metadata,
    sa.Column("study_id", sa.Integer, primary_key=True, autoincrement=False),
    *_required(sa.Text, "tracker", "holder"),
    *_required(sa.BigInteger, "version", "trial_version"),
    *_required(sa.Integer, "trial_number"),
    *_required(sa.Double, "expire_time"),
)

subscriptions = sa.Table(
    "subscriptions",
    metadata,
    *_required(sa.Integer, "study_id"),
    *_required(sa.Text, "notifier", "progress"),
    *_required(sa.Double, "idle_seconds", "check_time"),
    *_required(sa.Boolean, "is_stuck"),
    sa.PrimaryKeyConstraint("study_id", "notifier"),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    # With no `study_id`, a message outlives a study that is deleted as soon as it ends.
    *_required(sa.Text, "notifier", "study_uid", "kind", "holder", "problem"),
    *_required(Json, "event"),
    *_required(sa.Integer, "failures"),
    *_required(sa.Double, "create_time", "due_time"),
    sqlite_autoincrement=True,
)

fetch_folders = sa.Table(
    "fetch_folders",
    metadata,
    *_required(sa.Integer, "study_id"),
    *_required(sa.Text, "path"),
    sa.PrimaryKeyConstraint("study_id", "path"),
)

earlier_results = sa.Table(
    "earlier_results",
    metadata,
    *_required(sa.Integer, "study_id"),
    *_required(sa.Text, "source", "source_uid"),
    *_required(Json, "results"),
    sa.PrimaryKeyConstraint("study_id", "source"),
)

trials = sa.Table(
    "trials",
    metadata,
    *_required(sa.Integer, "study_id", "number", "revision", "run", "failed_runs", "lost_runs"),
    *_required(sa.BigInteger, "version"),
    *_required(sa.Text, "state", "message", "holder", "fault", "client_id", "worker", "url", "origin", "violation"),
    *_required(sa.Text, "note", "timeline", "tracker_url"),
    *_required(Json, "parameters", "metrics", "series", "notes", "suggested", "code", "resumption"),
    *_required(sa.Integer, "seed", "seed_index", "cost_rate", "tracked_run"),
    *_optional(sa.Integer, "parent", "repeat_of", "curve_run"),
    *_required(sa.LargeBinary, "point"),
    *_required(sa.Boolean, "gave_step", "abandoned", "timed_out", "confirms"),
    *_optional(sa.LargeBinary, "run_spec"),
    *_optional(sa.Text, "outputs"),
    *_required(sa.Double, "create_time", "cost", "cost_time", "earlier_cost", "resumed_seconds"),
    *_optional(sa.Double, "step", "loss", "lease", "lease_expiry", "start_time", "end_time"),
    sa.PrimaryKeyConstraint("study_id", "number"),
    sa.Index("trials_by_point", "study_id", "point"),
    sa.Index("trials_by_version", "study_id", "version", "number"),
    sa.Index("trials_by_state", "study_id", "state", "number"),
    sa.Index("trials_with_outputs", "study_id", "outputs", sqlite_where=_HAS_OUTPUTS, postgresql_where=_HAS_OUTPUTS),
    sa.Index("trials_by_first", "study_id", "repeat_of", sqlite_where=_IS_REPEAT, postgresql_where=_IS_REPEAT),
)

pooled_results = sa.Table(
    "pooled_results",
    metadata,
    *_required(sa.Integer, "study_id", "first_trial", "trial", "tier"),
    *_required(sa.Boolean, "is_repeated", "is_provisional"),
    *_required(sa.Double, "loss"),
    *_required(Json, "samples"),
    *_required(sa.Text, "violation"),
    sa.PrimaryKeyConstraint("study_id", "first_trial"),
    sa.Index("pooled_results_by_loss", "study_id", "is_repeated", "tier", "loss"),
)

LOSSES = [f"loss_{index}" for index in range(16)]
"""One for each objective that a study may have, so that SQL can tell dominance. The unused ones are 0."""

pareto_front = sa.Table(
    "pareto_front",
    metadata,
    *_required(sa.Integer, "study_id", "trial"),
    *_required(sa.Boolean, "provisional"),
    *_required(sa.Double, *LOSSES),
    sa.PrimaryKeyConstraint("study_id", "loss_0", "trial"),
    sa.Index("pareto_front_by_trial", "study_id", "trial", unique=True),
    sqlite_with_rowid=False,
)

runs = sa.Table(
    "runs",
    metadata,
    *_required(sa.Integer, "study_id", "trial", "number", "revision"),
    *_required(sa.Text, "worker", "host", "job", "state", "cancel", "message", "log_cursor"),
    *_required(sa.Text, "machine", "url", "stage", "reader_state", "hostname", "image", "environment"),
    *_required(sa.Boolean, "client_launched", "has_slot", "open", "attempted"),
    *_required(sa.BigInteger, "log_size", "log_stored"),
    *_required(sa.LargeBinary, "log_rest", "log_end"),
    *_required(Json, "replicas", "gpus", "large_folders"),
    *_optional(sa.Integer, "exit_code"),
    *_required(sa.Double, "create_time"),
    *_optional(sa.Double, "start_time", "end_time", "training_start"),
    sa.PrimaryKeyConstraint("study_id", "trial", "number"),
    sa.Index("runs_by_open", "open", "worker"),
)

environments = sa.Table(
    "environments",
    metadata,
    *_required(sa.Integer, "study_id"),
    *_required(sa.Text, "digest", "interpreter", "version"),
    *_required(Json, "packages"),
    sa.PrimaryKeyConstraint("study_id", "digest"),
)

replica_logs = sa.Table(
    "replica_logs",
    metadata,
    *_required(sa.Integer, "study_id", "trial", "run"),
    *_required(sa.Text, "replica", "log_cursor"),
    *_required(sa.BigInteger, "log_size", "log_stored"),
    *_required(sa.LargeBinary, "log_rest", "log_end"),
    sa.PrimaryKeyConstraint("study_id", "trial", "run", "replica"),
)

points = sa.Table(
    "points",
    metadata,
    *_required(sa.Integer, "study_id", "trial", "run"),
    *_required(sa.Text, "metric"),
    *_required(sa.Double, "step", "time"),
    # NULL is NaN, which SQLite cannot store.
    *_optional(sa.Double, "value"),
    # Where a program's steps start again, trials are compared by these two. Otherwise they are 0 and NULL.
    *_required(sa.Integer, "restart"),
    *_optional(sa.Double, "position"),
    sa.PrimaryKeyConstraint("study_id", "trial", "run", "metric", "step"),
    sa.Index(
        "points_by_place",
        *("study_id", "trial", "run", "metric", "restart", "position"),
        sqlite_where=_HAS_PLACE,
        postgresql_where=_HAS_PLACE,
    ),
    sqlite_with_rowid=False,
)

log_chunks = sa.Table(
    "log_chunks",
    metadata,
    *_required(sa.Integer, "study_id", "trial", "run"),
    # Empty for the log whose metrics are read.
    *_required(sa.Text, "replica"),
    *_required(sa.BigInteger, "position"),
    *_required(sa.LargeBinary, "data"),
    sa.PrimaryKeyConstraint("study_id", "trial", "replica", "run", "position"),
)

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_required(sa.LargeBinary, "fingerprint", "reply"),
    *_required(sa.Double, "time"),
    sa.Index("requests_by_time", "time"),
)

directories = sa.Table(
    "directories",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    *_required(sa.Boolean, "complete"),
    *_required(sa.Double, "time"),
)

directory_chunks = sa.Table(
    "directory_chunks",
    metadata,
    *_required(sa.Text, "digest"),
    *_required(sa.Integer, "number"),
    *_required(sa.LargeBinary, "data"),
    sa.PrimaryKeyConstraint("digest", "number"),
)

directory_uses = sa.Table(
    "directory_uses",
    metadata,
    *_required(sa.Text, "digest"),
    *_required(sa.Integer, "study_id"),
    sa.PrimaryKeyConstraint("digest", "study_id"),
)

directory_uploaders = sa.Table(
    "directory_uploaders",
    metadata,
    *_required(sa.Text, "digest", "owner"),
    sa.PrimaryKeyConstraint("digest", "owner"),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    *_required(sa.Text, "digest", "role"),
    *_required(Json, "workers"),
    *_required(sa.Double, "create_time"),
    sa.Index("tokens_by_digest", "digest", unique=True),
)

ended_sessions = sa.Table(
    "ended_sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_required(sa.Double, "expire_time"),
)
