"""Runs real coding tools through the proxy, against a scripted model. See docs/clients.md."""
