"""The scripts that `evaluate.load` reads. It copies each elsewhere, so their imports are absolute."""
