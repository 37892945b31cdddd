"""Where files come from: folders, zips, Hugging Face and our cache."""
