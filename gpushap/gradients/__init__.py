"""Expected gradients of PyTorch models."""
