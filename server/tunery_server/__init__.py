"""The manager: it keeps studies, suggests parameters and runs trials."""
