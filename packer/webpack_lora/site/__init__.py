"""Assembling and serving a site."""
