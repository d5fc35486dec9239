"""Replays saved conversations turn by turn, to see what a strategy would have sent and lost."""
