"""Pins a study's code, and leaves its data where it is."""
