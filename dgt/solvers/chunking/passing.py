"""The percentages of a trained chunk's rows that are passed on. Importing this loads no engine."""

from typing import NamedTuple


class PassPercentages(NamedTuple):
    """The percentage to pass from each of the four sets of rows."""

    support: float = 100  # 0 < alpha < C
    penalty: float = 100  # alpha = C
    polarization: float = 0  # alpha = 0
    violators: float = 100  # of the KKT conditions
