"""Files and frames, read into columns of text.

Nothing here infers a type. A cell's text depends on that cell alone, so one person cannot change
how anyone else is read.
"""

from dpsynth.io.reading.raw import Library, RawTable
from dpsynth.io.reading.sources import read_header, read_table

__all__ = ["Library", "RawTable", "read_header", "read_table"]
