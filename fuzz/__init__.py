"""Fuzz targets. Each has `seeds()`, and a `check(data)` that raises when it finds a fault."""
