"""Loading a checkpoint, the starter model or a pretrained encoder with the installed classes."""
