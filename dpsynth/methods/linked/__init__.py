"""Methods whose rows belong together: people's histories."""
