"""A tree in, a smaller or smoother tree out; and the held-out losses that choose among them."""
