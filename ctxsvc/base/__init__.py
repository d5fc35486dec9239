"""What every layer uses: checks, limits, JSON, the cache and threads."""
