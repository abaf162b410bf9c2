"""The translator for transformers. It gets the models that the translator for image classifiers cannot read."""
