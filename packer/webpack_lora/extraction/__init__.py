"""`extract`: a LoRA from a merged or fully tuned model and its base."""
