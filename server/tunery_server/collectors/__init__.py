"""Turns a run's output into metric reports. Nothing here does I/O or keeps state between calls."""

from tunery_server.collectors.collector import Collector
from tunery_server.collectors.failure import last_error
from tunery_server.collectors.reader import Reading, RunReader
from tunery_server.collectors.report import CollectorError, Report

__all__ = ["Collector", "CollectorError", "Reading", "Report", "RunReader", "last_error"]
