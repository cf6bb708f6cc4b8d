"""The tree engine: exact values of a forest, from its structure."""
