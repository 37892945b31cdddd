"""A diffusion model paints a picture, or edits one."""
