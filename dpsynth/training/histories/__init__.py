"""Learns people's histories: their shape first, and then what their rows hold."""
