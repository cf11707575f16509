"""Reads tables into parts, writes them, and keeps outputs from harming other files."""
