"""The gRPC edge: it authenticates, decodes, calls a rule, and encodes."""
