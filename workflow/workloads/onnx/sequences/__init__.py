"""The translator for transformers. It gets the models that the one for image classifiers cannot read."""
