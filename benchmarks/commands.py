"""Running `recov` as a user would."""

import json
import subprocess
import sys
from typing import Any


def recov(*arguments: object) -> Any:
    command = [sys.executable, "-m", "recov_env", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command))
