"""What happens to a request, whichever way it came. `steps.py` lists it all."""
