"""What every other package builds on: errors, YAML documents, and files that are written whole."""
