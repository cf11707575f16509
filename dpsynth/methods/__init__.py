"""The synthesizers. Each is a `base.Method`, named in `dpsynth/registry.py`."""
