"""Benchmarks. Run one from the checkout with `python -m bench.NAME`."""
