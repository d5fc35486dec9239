"""The transport for JSON over HTTP."""
