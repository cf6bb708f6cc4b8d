"""Users' tables, turned into matrices in a model's own terms."""
