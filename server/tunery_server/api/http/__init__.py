"""The HTTP edge: every RPC as JSON, and the server that the dashboard sits on."""
