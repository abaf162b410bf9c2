"""Readers of other tools' files, one module per format. They run no code and touch no store."""
