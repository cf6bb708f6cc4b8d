"""Users' tables and backgrounds, and how their columns meet a model's features."""
