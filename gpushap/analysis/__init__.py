"""What can be learned from attributions."""
