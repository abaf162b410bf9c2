"""Reads Collective Knowledge's experiment folders and its table."""
