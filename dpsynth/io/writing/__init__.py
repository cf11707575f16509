"""Synthetic tables, written to files or handed back as frames.

A field's metadata says how text formats spell its values: `places` for decimal places, `format`
for a strftime pattern, and `true` and `false` for booleans.
"""

from dpsynth.io.writing.files import check_output, write_parts, write_table
from dpsynth.io.writing.frames import to_frame
from dpsynth.io.writing.text import as_text

__all__ = ["as_text", "check_output", "to_frame", "write_parts", "write_table"]
