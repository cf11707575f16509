"""Reads tables into parts, writes them, and keeps outputs from harming other files.

Real rows pass through `reading`, `parts` and `spill_cache`, and no other module here.
"""
