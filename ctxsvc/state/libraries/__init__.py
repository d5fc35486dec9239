"""Stored libraries of prompts."""
