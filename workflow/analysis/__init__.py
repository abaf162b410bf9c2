"""What can be said from records. Nothing here imports an engine."""
