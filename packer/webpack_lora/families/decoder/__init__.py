"""What the decoder-only language models of transformers share."""
