"""What the methods that describe a model over a whole table have in common."""
