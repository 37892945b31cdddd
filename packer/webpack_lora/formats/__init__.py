"""What we write: schemes, rank cuts, manifests, shards and site.json."""
