"""Compiled kernels and their plans: arrays in, arrays out. Private to gpushap."""
