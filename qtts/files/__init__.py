"""Files of any kind: safe writes, checked reads, caches and the hub."""
