"""Users who do not fit into memory: their records, how they leave and come back, and who is to go."""
