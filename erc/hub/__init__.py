"""Loading checkpoints, encoders and the starter model, and writing and uploading model cards."""
