"""The process that writes to an MLflow tracker. No other part of the manager imports MLflow."""
