"""Kafka: the topics, and readers and writers that never block the event loop."""
