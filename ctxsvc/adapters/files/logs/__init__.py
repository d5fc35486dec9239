"""The logs that coding tools write, as conversations with each request's time and usage."""
