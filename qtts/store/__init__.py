"""Models on disk: the catalogue, installing, converting and verifying."""
