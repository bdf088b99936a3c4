"""The manager as a service: its speed beside its peers, and how it holds up as it grows."""
