import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import as_backend, from_array, parse_backend

POINT = {"a": 2.0, "b": 3.0}


def write(folder, **files):
    for name, text in files.items():
        path = folder / f"{name.replace('_in_', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return folder


def parse(folder, target="model.py:f", **keys):
    return parse_backend({"kind": "python", "target": target, **keys}, folder)


def call(backend, point=POINT):
    with closing(backend.build(list(point))) as simulator:
        return simulator.run(point, 7)


def test_a_snapshot_survives_edits_json_and_the_loss_of_its_files(tmp_path):
    folder = write(
        tmp_path / "my model", model="from tools.k import K\nf = lambda a, b: K * a", tools_in_k="K = 5"
    )
    backend = parse(folder, reference="model.py:f")
    write(folder, tools_in_k="K = 6")
    assert (call(backend), call(parse(folder))) == (10, 12)
    shutil.rmtree(folder)
    restored = parse_backend(json.loads(json.dumps(backend.model_dump(mode="json"))), tmp_path)
    assert restored == backend and call(restored) == 10


def test_two_models_of_one_name_keep_their_own_siblings(tmp_path):
    model = "import early\ndef f(a, b):\n    import late\n    return early.K, late.K"
    one, two = (parse(write(tmp_path / k, model=model, early=f"K = {k}", late=f"K = {k}")) for k in "12")
    path = list(sys.path)
    with closing(one.build([])) as first, closing(two.build([])) as second:
        assert [simulator.run(POINT, 1) for simulator in (first, second, first)] == [(1, 1), (2, 2), (1, 1)]
    assert not {"model", "early", "late"} & set(sys.modules) and sys.path == path


@pytest.mark.parametrize("target", ["pack.model:f", "pack/model.py:f"])
def test_packages_dataclasses_and_data_files_work(tmp_path, target):
    model = """from __future__ import annotations
import dataclasses, pathlib
from . import k
@dataclasses.dataclass
class Cell:
    size: float
def f(a, b):
    return Cell(k.K * float(pathlib.Path(__file__).with_name("data.txt").read_text())).size
if __name__ == "__main__":
    raise SystemExit
"""
    write(tmp_path, pack_in___init__="", pack_in_k="K = 2", pack_in_model=model)
    (tmp_path / "pack/data.txt").write_text("4")
    assert call(parse(tmp_path, target)) == 8


def test_installed_modules_are_imported_and_not_copied(tmp_path):
    backend = parse(tmp_path, "statistics:NormalDist")
    assert not backend.sources and "the content of statistics" in backend.fingerprint()


def test_a_class_is_built_once_with_its_options(tmp_path):
    model = """class M:
    def __init__(self, k): self.k = k
    def __call__(self, a, b, seed):
        self.k += 1
        return self.k, seed
"""
    with closing(
        parse(write(tmp_path, model=model), "model.py:M", options={"k": 5}).build(["a", "b"])
    ) as built:
        assert [built.run(POINT, 9), built.run(POINT, 8)] == [(6, 9), (7, 8)]


def test_array_conventions():
    assert call(from_array(lambda x: x[0] - x[1])) == -1
    columns = {"a": np.array([1, 2, 3]), "b": np.array([4.0, 5, 6])}
    assert call(from_array(lambda x: x[:, 0] * x[:, 1], vectorized=True), columns).tolist() == [4, 10, 18]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda alpha, beta: 0, "no keyword 'betta' .did you mean 'beta'"),
        (lambda alpha, betta, gamma: 0, "needs 'gamma'"),
        (lambda x: 0, "from_array"),
    ],
)
def test_a_signature_that_does_not_fit_is_refused_by_name(model, words):
    as_backend(model).build([])
    with pytest.raises(SimulatorError, match=words):
        as_backend(model).build(["alpha", "betta"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"kind": "fortran"}, "one of .*command.*not 'fortran'"),
        ({"kind": ["python"]}, "one of"),
        ({"target": "model.py"}, "model.py:name"),
        ({"target": "gone.py:f"}, "gone.py does not exist"),
        ({"target": "no.such:f"}, "no module 'no.such'"),
        ({"vectorised": True}, "vectorised: is not a known key"),
        ({"reference": "gone.py:f"}, "does not exist"),
    ],
)
def test_bad_keys_are_refused(tmp_path, keys, words):
    with pytest.raises(SpecError, match=words):
        parse(write(tmp_path, model=""), **keys)


def test_a_missing_name_lists_what_the_file_has(tmp_path):
    with pytest.raises(SimulatorError, match="no 'f'; it has simulate"):
        call(parse(write(tmp_path, model="def simulate(): pass")))


def test_a_kind_installed_later_is_found(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SpecError):
        parse_backend({"kind": "later"}, tmp_path)
    source = (
        "from hint_adaptive.simulators import Backend\nclass Later(Backend):\n  def build(self, names): ..."
    )
    write(tmp_path, later_kind=source)
    (tmp_path / "later-1.dist-info").mkdir()
    (tmp_path / "later-1.dist-info/METADATA").write_text("Name: later\nVersion: 1")
    (tmp_path / "later-1.dist-info/entry_points.txt").write_text(
        "[hint_adaptive.simulators]\nlater = later_kind:Later"
    )
    assert type(parse_backend({"kind": "later"}, tmp_path)).__name__ == "Later"


def test_a_files_fingerprint_follows_its_code_alone(tmp_path):
    files = {"model": "import k\nf = g = max\n", "k": "K = 1\n", "unused": ""}
    original = parse(write(tmp_path / "one", **files)).fingerprint()
    saved_otherwise = {
        name: "\ufeff# A comment\n" + text.replace("\n", "\r\n") for name, text in files.items()
    }
    assert parse(write(tmp_path / "two", **saved_otherwise | {"unused": "1"})).fingerprint() == original
    for keys in ({"target": "model.py:g"}, {"options": {"x": 1}}, {"reference": "model.py:g"}):
        assert parse(tmp_path / "one", **keys).fingerprint() != original
    changed = parse(write(tmp_path / "one", k="K = 2\n")).fingerprint()
    assert [label for label in original if original[label] != changed[label]] == [
        "the content of the model's k.py"
    ]


def test_a_functions_fingerprint_follows_its_code_and_not_its_process():
    source = "model = lambda a: [a in {'p', 'q', 'r'} for _ in range(%d)]\n"
    source += "from hint_adaptive.simulators import as_backend\nfound = as_backend(model).fingerprint()\n"
    cells = [{}, {}]
    for count, cell in enumerate(cells):
        exec(source % count, cell)
    command = [sys.executable, "-c", source % 0 + "print(found)"]
    other = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "5"}, text=True)
    assert other.strip() == str(cells[0]["found"]) != str(cells[1]["found"])
