"""Statistics, verdicts, histories and predictions, worked out from records. No engine is imported here."""
