"""What a model does over a whole table: feature effects, interaction strength and surrogates."""
