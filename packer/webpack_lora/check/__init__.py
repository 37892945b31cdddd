"""Running a site in a browser, and comparing it with diffusers or transformers."""
