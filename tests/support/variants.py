"""The sets of variants that the tuner chooses on each kind of device."""

import json

PORTABLE = {"reduction": "single-thread", "matmul": "registers", "attention": "registers", "convolution": "gather"}
SOFTWARE = PORTABLE | {"matmul": "subgroup-shuffle"}
HARDWARE = {"reduction": "subgroup", "matmul": "tiles-64", "attention": "tiles-32", "convolution": "patches"}

# The tuning for tests that are not about kernels: nothing is raced, and compiling takes a third as long.
COMPACT_TUNING = {"variants": SOFTWARE, "compactKernels": True}
COMPACT = json.dumps(COMPACT_TUNING)
