"""The default model: one head predicts ratings, and another ranks items."""
