"""What the manager tells of a study: importance, the summary and comparisons."""
