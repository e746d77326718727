"""`python -m sepset`."""

from sepset.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
