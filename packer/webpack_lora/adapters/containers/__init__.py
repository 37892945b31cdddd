"""File formats that hold named tensors."""
