"""Base checkpoints to the tensors and settings that the runtime needs."""
