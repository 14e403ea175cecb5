"""Results recorded from other tools. Each file names its source."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def load(folder, name):
    case = json.loads((Path(__file__).parents[1] / folder / "data" / f"{name}.json").read_text())
    return SimpleNamespace(
        **{key: np.array(value) if isinstance(value, list) else value for key, value in case.items()}
    )
