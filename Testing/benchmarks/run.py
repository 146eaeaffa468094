"""Every benchmark in turn, or those named: `python Testing/benchmarks/run.py method interfaces`."""

import subprocess
import sys
from pathlib import Path

scripts = {path.stem.removeprefix("bench_"): path for path in sorted(Path(__file__).parent.glob("bench_*.py"))}
if unknown := set(sys.argv[1:]) - set(scripts):
    sys.exit(f"There is no benchmark {', '.join(unknown)}; choose from {', '.join(scripts)}.")
failed = []
for name in sys.argv[1:] or scripts:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, scripts[name]]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
