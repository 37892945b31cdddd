"""The architectures that run. Other code reaches them through `registry`, `opening` and `likely_base`."""
