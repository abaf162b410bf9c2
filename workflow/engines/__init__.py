"""Adapters from a problem to our kernels, a peer library or a user's file."""
