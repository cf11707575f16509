"""The one error that an audit raises on purpose."""


class AuditError(ValueError):
    """The tables or options cannot be audited. The message names the cause and the remedy."""
