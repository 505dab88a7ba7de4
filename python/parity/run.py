"""Usage: run.py [WORD]

Measures the rows of the table whose names hold WORD, and fails if an error passes its limit.
"""

import os
import sys
import traceback
from typing import Any


def passes(row: Any) -> bool:
    try:
        measures = list(row.measures())
    except Exception:
        print(f"  FAIL  {row.name}\n{traceback.format_exc()}", flush=True)
        return False
    good = all(m.error <= m.limit for m in measures)
    notes = [
        f"{m.what} {m.error:.1e}" + ("" if m.error <= m.limit else f" (over {m.limit:.0e})")
        for m in measures
    ]
    print(f"  {'ok' if good else 'FAIL':5} {row.name:34} {', '.join(notes)}", flush=True)
    return good


def main() -> int:
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or importing it calls out to the network
    import torch

    torch.set_num_threads(1)  # the rows are small, and two pools would fight over the cores
    torch.manual_seed(0)
    from table import TABLE

    results = [passes(row) for row in TABLE if "".join(sys.argv[1:]) in row.name]
    print(f"parity: {sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
