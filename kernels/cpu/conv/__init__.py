"""The convolution algorithms, and the choice among them."""
