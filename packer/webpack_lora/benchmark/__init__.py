"""`bench`: how fast the kernels are on this machine."""
