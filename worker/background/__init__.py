"""The upkeep that the workers share, such as heartbeats, similarity rows, compaction and forgetting."""
