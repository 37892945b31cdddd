"""`inspect`: what an adapter, a packed folder, a site or a description file holds."""
