"""One module for each way of choosing messages."""
