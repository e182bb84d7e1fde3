"""Supports `python -m sb3_ringattractor.cli`."""

from sb3_ringattractor.cli import main

if __name__ == "__main__":
    main()
