"""The route from a recording to a decision, in NumPy. Only the network inside it needs torch."""
