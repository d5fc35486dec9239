"""Whole stored things, out of a server and into one."""
