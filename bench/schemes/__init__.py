"""The size and the loss of each scheme, for each task. The packed weights run in PyTorch."""
