"""One adapter a library. Each peer has its default settings, and needs only its own library installed."""
