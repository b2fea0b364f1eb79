"""Mappings: JSONata expressions that turn the records of other systems into events."""
