import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

import hint_adaptive as ha

RECIPE = Path(__file__).parents[2] / "services/slurm-array.sbatch"
SBATCH = """#!/bin/bash
while [[ $1 == --* ]]; do
    case $1 in --array=1-*) tasks=${1#*1-} ;; --output=*) log=${1#*=} ;; esac
    shift
done
if [[ -z $tasks ]]; then exec bash "$@"; fi
for task in $(seq "$tasks" -1 1); do SLURM_ARRAY_TASK_ID=$task bash "$@" >"${log/\\%a/$task}" 2>&1; done
echo "7;cluster"
"""
PROGRAM = """#!/bin/sh
test -e licence && awk -F, 'NR == 2 { if ($1 == 9) exit 3; printf "y\\n%.17g\\n", $2 * $3 + $4 }' "$1" >"$2"
"""
STUDY = 'budget = 60\n[simulator]\nkind = "external"\n[parameters]\na = [0, 1]\nb = [0, 1]\nc = [0, 1]\n'


@pytest.mark.slow
def test_the_recipe_runs_a_campaign_as_job_arrays_and_stops_when_nothing_works(tmp_path):
    for name, text in {"sbatch": SBATCH, "my model": PROGRAM, "my study.toml": STUDY}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]])

    def submit():
        command = ["bash", RECIPE, "my study.toml", "30", "./my model"]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )

    assert "gave a result" in submit().stderr and ha.load(tmp_path / "my study.hint").evaluations == 0
    (tmp_path / "licence").touch()
    done = submit()
    assert done.returncode == 0 and "a × b" in done.stdout, done.stderr
    report = ha.load(tmp_path / "my study.hint")
    assert (report.evaluations, report.failures) == (60, 1)
