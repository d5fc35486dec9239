"""Ratios against the best peers, measured side by side. Run with `python -m benchmarks`."""
