"""After `warm_up`, no fit waits for the compiler."""

import subprocess
import sys

SCRIPT = """
import sys
from dgt.solvers.trainer import warm_up

warm_up("native")
for module_name, module in list(sys.modules.items()):
    if module_name.startswith("dgt.solvers.native."):
        for name, function in vars(module).items():
            if hasattr(getattr(function, "__wrapped__", None), "overloads"):
                print(name, len(function.__wrapped__.overloads))
"""


def test_warm_up_loads_every_lazily_linked_function():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    signature_counts = dict(line.split() for line in output.splitlines())
    assert "add_computed_rows" in signature_counts
    assert [name for name, count in signature_counts.items() if count == "0"] == []
