"""The benchmarks, packed for a Linux machine that has a GPU and no network."""
