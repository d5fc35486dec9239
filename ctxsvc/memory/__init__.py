"""Which cards are least exposed."""
