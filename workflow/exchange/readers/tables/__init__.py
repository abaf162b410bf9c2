"""Reads CSV files, as scripts and spreadsheets write them."""
