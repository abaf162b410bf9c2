"""Records: their schema, their identity and the store that keeps them."""
