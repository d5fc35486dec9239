"""Runs a coding tool behind a proxy of its own.

`tools` knows where each tool would send its requests, and how to send them to the proxy instead.
"""
