"""Reads Google Benchmark's JSON."""
