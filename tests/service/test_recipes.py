import os
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

from hint_adaptive.service.folder import StateFolder
from tests.service.server import eventually

SERVICES = Path(__file__).parents[2] / "services"
SCRIPTS = sysconfig.get_path("scripts")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "hint-adaptive.service"
    unit.write_text((SERVICES / unit.name).read_text().replace("%h/.local/bin", SCRIPTS))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr


def test_the_slurm_script_stops_gracefully_and_requeues_before_its_time_limit(tmp_path):
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho scontrol "$@"')
    (tmp_path / "scontrol").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), SCRIPTS, os.environ["PATH"]])
    state = tmp_path / "my state"
    with subprocess.Popen(
        ["bash", SERVICES / "slurm.sbatch", state, "--workers", "0", "--port", "0"],
        env=os.environ | {"PATH": path, "SLURM_JOB_ID": "7", "XDG_STATE_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            eventually(StateFolder(state).url)
        finally:
            job.send_signal(signal.SIGUSR1)
        output = job.communicate(timeout=60)[0]
    assert output.endswith("scontrol requeue 7\n")
    assert "token=" not in output
    assert not (state / "address.json").exists()


def test_the_cluster_script_keeps_one_private_token(tmp_path):
    tokens = set()
    for _ in range(2):
        command = ["bash", SERVICES / "ray-cluster.sh", "token"]
        subprocess.run(command, env=os.environ | {"HOME": str(tmp_path)}, check=True)
        tokens.add((tmp_path / ".ray/auth_token").read_text().strip())
    assert [len(token) for token in tokens] == [64]
    assert (tmp_path / ".ray/auth_token").stat().st_mode & 0o077 == 0
