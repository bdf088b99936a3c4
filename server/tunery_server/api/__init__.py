"""The edges, gRPC and HTTP: they authenticate, decode, call a rule, and encode."""
