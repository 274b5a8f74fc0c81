"""The wall-clock time and peak memory of a subprocess."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from statistics import fmean, median

DGT = (sys.executable, "-m", "dgt")
MAX_REPEATED_SECONDS = 30  # a command that takes longer is measured once


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    output: str

    @property
    def kappa(self) -> float:
        """The mean kappa, in percent, of the JSON lines in `output`."""
        return 100 * fmean(json.loads(line)["kappa"] for line in self.output.splitlines())


def measure_command(*arguments: object, **variables: object) -> Measurement:
    """Run the command `arguments` once, with the environment `variables` added. Exit if it fails."""
    command = [str(argument) for argument in arguments]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start_time = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"command failed with exit code {os.waitstatus_to_exitcode(status)}: {' '.join(command)}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measurement(time.perf_counter() - start_time, peak_bytes, output)


def measure_repeatedly(repeat_count: int, *arguments: object) -> Measurement:
    """Return the median time and maximum peak memory of `repeat_count` runs of the command `arguments`."""
    runs = [measure_command(*arguments)]
    if runs[0].seconds < MAX_REPEATED_SECONDS:
        runs += [measure_command(*arguments) for _ in range(repeat_count - 1)]
    return Measurement(
        median(run.seconds for run in runs), max(run.peak_bytes for run in runs), runs[0].output
    )
