"""What happens to a request, whichever way it came."""
