"""Models on disk: the catalogue, and installing, converting, exporting, verifying and choosing one."""
