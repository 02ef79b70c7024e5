"""The HTTP server: its routes, and how it follows a registry."""
