"""What can be learned from attributions, and from a model directly."""
