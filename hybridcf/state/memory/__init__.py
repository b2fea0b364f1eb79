"""What lets users leave memory: indices apart from slots, and what is remembered of those who sleep."""
