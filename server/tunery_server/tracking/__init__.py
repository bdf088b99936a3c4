"""Copies studies to the trackers that they name, behind their trials and never in their way."""
