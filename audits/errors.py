"""The one error that an audit raises on purpose."""


class AuditError(ValueError):
    """The tables, options or path will not do. The message names the cause and the remedy."""
