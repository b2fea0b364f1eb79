"""What can keep a source's records from being read, through no fault of theirs."""

from hybridcf.errors import HybridcfError


class RegistryError(HybridcfError):
    """The Schema Registry is away, or refuses the worker. The record that needs it waits."""


class UnknownSchemaError(RegistryError):
    """The Schema Registry says that it has no schema of a record's id."""
