"""What the benchmark scripts share."""
import shutil
import subprocess
import sys
from pathlib import Path


def run(*command: str | Path) -> str:
    done = subprocess.run(command, check=False, timeout=600, text=True, errors="replace",
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.exit(f"{command} ended with status {done.returncode}:\n{done.stdout[-4000:]}")
    return done.stdout


def options(flag: str, commands: list[str]) -> list[str]:
    return [word for command in commands for word in (flag, command)]


def newest(tool: str) -> str:
    names = [f"{tool}-{version}" for version in range(40, 13, -1)] + [tool]
    return next(filter(shutil.which, names))
