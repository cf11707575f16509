"""Reads tables into parts, writes them, and keeps outputs from harming other files.

Real rows pass through `reading`, `parts`, `spill_cache` and `limits`, and no other module here.
"""
