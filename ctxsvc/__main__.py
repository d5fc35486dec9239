"""`python -m ctxsvc` is the `ctxsvc` command."""

from ctxsvc.cli import main

if __name__ == "__main__":
    main()
