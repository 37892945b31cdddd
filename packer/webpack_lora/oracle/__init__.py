"""What all oracles share. An oracle is diffusers or transformers, run as the reference for `verify`."""
