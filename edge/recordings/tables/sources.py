"""Tables in which the rows of several sensors take turns."""

import numpy as np

from edge.recordings.tables.table import Table
from firmware_bridge.text.columns import SOURCE

_MOST_SOURCES = 16
_FEWEST_TURNS = 0.05  # of the rows; a device that is swapped now and then is one sensor


def by_source(table: Table) -> dict[str, Table]:
    """Each sensor's rows by its name, or else the whole table under no name."""
    for column, name in enumerate(table.names):
        if len(table) > 20 and SOURCE.fullmatch(name):
            sources, of_row = np.unique(table.texts(column), return_inverse=True)
            if len(sources) <= _MOST_SOURCES and (np.diff(of_row) != 0).mean() > _FEWEST_TURNS:
                rows = (np.flatnonzero(of_row == index) for index in range(len(sources)))
                return dict(zip(sources.tolist(), map(table.select, rows), strict=True))
    return {"": table}
