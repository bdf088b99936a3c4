"""Stubs generated from `proto/tunery/v1` by `make stubs`."""
