"""Runs trials on workers: who drives a study, where a trial goes, and what became of its job."""
