"""The fitted model, and how it draws rows. All of it is post-processing."""
