"""The `tunery` command."""
