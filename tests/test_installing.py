"""Installs the package as a user would, and runs a study far from this checkout. It needs a package index.

The git URL gives the latest commit, and the wheel the working files.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.test_manual import ROOT, examples

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def call(*words, folder=None, check=True):
    """Nothing of this environment's Python reaches it."""
    kept = {key: x for key, x in os.environ.items() if not key.startswith("PYTHON") and key != "VIRTUAL_ENV"}
    done = subprocess.run(list(map(str, words)), cwd=folder, env=kept, capture_output=True, encoding="utf-8")
    assert not (check and done.returncode), done.stderr
    return done


def uv(*words, **options):
    return call(sys.executable, "-m", "uv", "--no-python-downloads", *words, **options)


def optional_packages():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    backends = Requirement(extras["all"][0]).extras
    return {canonicalize_name(Requirement(line).name) for name in backends for line in extras[name]}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_base_install_does_the_main_job(tmp_path, version, source):
    if uv("python", "find", "--system", version, folder=tmp_path, check=False).returncode:
        pytest.skip(f"Python {version} is not on the PATH")
    uv("venv", "--python", version, "venv", folder=tmp_path)
    python, command = (tmp_path / "venv/bin" / name for name in ("python", "hint-adaptive"))
    wanted = f"git+{ROOT.as_uri()}@{call('git', 'rev-parse', 'HEAD', folder=ROOT).stdout.strip()}"
    if source == "wheel":
        uv("build", "--out-dir", tmp_path / "dist", ROOT)
        (wanted,) = tmp_path.glob("dist/*.whl")
    uv("pip", "install", "--python", python, wanted, folder=tmp_path)

    listed = json.loads(uv("pip", "list", "--python", python, "--format", "json").stdout)
    assert {canonicalize_name(each["name"]) for each in listed} & optional_packages() == {"hint-adaptive"}
    where = call(python, "-c", "import hint_adaptive; print(hint_adaptive.__file__)", folder=tmp_path)
    assert Path(where.stdout.strip()).is_relative_to(tmp_path)

    (tmp_path / "first.py").write_text("\n".join(examples("README.md")), encoding="utf-8")
    assert re.search(r"light × nitrate +confirmed +synergy", call(python, "first.py", folder=tmp_path).stdout)
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert "light" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Equation: growth" in call(command, "explain", tmp_path / "study.hint", "light", "grazing").stdout

    shutil.copytree(ROOT / "examples/sbml", tmp_path / "sbml")
    refusal = call(command, "check", "sbml/study.toml", "--workers", "0", folder=tmp_path, check=False)
    assert (
        refusal.returncode and "hint-adaptive[sbml]" in refusal.stderr and "Traceback" not in refusal.stderr
    )
