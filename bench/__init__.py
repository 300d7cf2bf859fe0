"""Benchmarks. Run `python -m bench`, with any of pytest's options, such as `-k whiten`."""
