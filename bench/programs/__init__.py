"""Whole programs, timed without bten and with it. Run `python -m bench.programs --help`."""
