"""The base of the kinds whose jobs are folders on a host that needs nothing but sh, with a supervisor in sh."""
