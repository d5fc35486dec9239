"""A stand-in for the providers. It shares no code with ctxsvc."""
