"""`python -m gridscan`."""

from gridscan.cli import run

if __name__ == "__main__":
    run()
