"""diffusers, transformers and PEFT as the reference. The only code that imports PyTorch."""
