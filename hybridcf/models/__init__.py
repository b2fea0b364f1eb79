"""The three models, which read one state."""
