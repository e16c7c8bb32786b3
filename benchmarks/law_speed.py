"""Times the default `recov law`. Run it on an idle machine; it writes results/law_speed.json."""

import time
from pathlib import Path

from commands import recov

from recov_env.files import write_json

start = time.perf_counter()
cells = recov("law")
seconds = round(time.perf_counter() - start)
result = {"cells": len(cells), "episodes_each": cells[0]["episodes"], "seconds": seconds}
print(result)
write_json(Path(__file__).parent / "results" / "law_speed.json", result)
