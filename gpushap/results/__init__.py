"""What explainers return, and the result folder that stores it."""
