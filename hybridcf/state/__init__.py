"""Everything that events change: who and what is known, their attributes, and the ratings."""
