"""The `ctxsvc` command."""

from ctxsvc.cli.app import main

__all__ = ["main"]
