"""Print each dependency of pyproject.toml, pinned to its lower bound."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["export"] + extras["dask"]:
    sys.stdout.write(requirement.replace(">=", "==") + "\n")
