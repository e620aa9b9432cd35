"""The programs that scripts/setup.d/integrations.sh installs."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Neither may report home or fetch anything.
OFFLINE = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}


def tool(folder, name):
    own = ROOT / ".tools" / folder / "bin" / name
    path = own if own.exists() or folder == "harbor" else shutil.which(name)
    assert path and os.path.exists(path), f"{name} is missing: run scripts/setup.d/integrations.sh"
    return str(path)


def output_of(*command, env=None, **how):
    env = os.environ | OFFLINE | (env or {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def validate_atif(*paths):
    program = (
        "import sys; from harbor.utils.trajectory_validator import TrajectoryValidator as V\n"
        "for path in sys.argv[1:]: assert (validator := V()).validate(path), validator.get_errors()"
    )
    output_of(tool("harbor", "python"), "-c", program, *paths)
