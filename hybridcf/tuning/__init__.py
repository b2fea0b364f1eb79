"""Finding weights: the sliding window, the genetic algorithm and the test for promotion."""
