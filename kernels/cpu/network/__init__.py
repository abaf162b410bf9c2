"""Runs a whole network: plans its passes, places its tensors and holds its parameters."""
