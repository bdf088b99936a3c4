"""Alembic's entry point. The connection comes from `tunery_migrations.configure`."""

from alembic import context

from tunery_migrations import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=context.config.attributes["metadata"],
    version_table=VERSION_TABLE,
    render_as_batch=True,
    # A revision names plain types, so that it never depends on today's server code.
    render_item=lambda kind, item, _: f"sa.{item.impl!r}" if kind == "type" and hasattr(item, "impl") else False,
)
context.run_migrations()
