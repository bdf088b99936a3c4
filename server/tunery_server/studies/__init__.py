"""The rules: what a call may do to a study, and what follows from it."""
