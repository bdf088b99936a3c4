"""Reads an output folder for `tunery fetch`: on the manager's own disk, or through a shell where the folder is."""

from tunery_workers.reading.reader import Content, Entry, Kind, OutputReader

__all__ = ["Content", "Entry", "Kind", "OutputReader"]
