"""Whole stored resources, out of a server and into one."""
