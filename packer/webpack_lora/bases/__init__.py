"""What all base models share: the plan of their tensors, tokenizers, merging and the cache."""
