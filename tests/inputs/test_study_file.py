import pytest

from hint_adaptive import simulators
from hint_adaptive.errors import SpecError
from hint_adaptive.inputs import read_study
from hint_adaptive.study.spec import Parameter

STUDY = """\
budget = 500  # résumé
workers = 2
store = "runs/a.db"
vectorized = true

[simulator]
kind = "python"
target = "model.py:f"

[parameters]
a = [0, 1]
K = { low = 1e-3, high = 1e2, log = true }
c = { choices = ["x", "y"] }
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "model.py").write_text("def f(**point): return 0")

    def read(text, encoding="utf-8"):
        (tmp_path / "wave.toml").write_bytes(text.encode(encoding))
        return read_study(tmp_path / "wave.toml")

    return read


def test_every_setting_arrives(read, tmp_path):
    file = read(STUDY)
    assert (file.study.name, file.study.budget, file.workers, file.progress) == ("wave", 500, 2, True)
    assert file.store == tmp_path / "runs" / "a.db"
    assert file.backend.vectorized
    assert file.study.parameters == {
        "a": Parameter(low=0, high=1),
        "K": Parameter(low=1e-3, high=100, log=True),
        "c": Parameter(choices=("x", "y")),
    }


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (STUDY.replace("\n", "\r\n"), "utf-8-sig"),
        (STUDY.replace("\n", "\r"), "cp1252"),
        (STUDY.replace("budget", "Budget").replace("[sim", "[Sim").replace("low", "LOW"), "utf-8"),
        (STUDY.replace('kind = "python"', 'Kind = "Python"'), "utf-8"),
    ],
    ids=range(4),
)
def test_ordinary_forms_read_the_same(read, text, encoding):
    assert read(text, encoding) == read(STUDY)


def test_a_table_is_found_beside_the_file(read, tmp_path):
    (tmp_path / "p.txt").write_text("a 0 1\nb 0 2\n")
    file = read('parameters = "p.txt"\n' + STUDY.partition("[parameters]")[0])
    assert file.study.parameters["b"].high == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget", "budgte", "no key 'budgte'. Did you mean 'budget'"),
        ("high =", "hihg =", "parameter 'K' has no key 'hihg'. Did you mean 'high'"),
        ("target =", "optoins = 1\ntarget =", "no key 'optoins'. Did you mean 'options'"),
        ("workers = 2", "Budget = 2", "gives 'budget' twice"),
        ("workers = 2", "workers = -1", "workers: "),
        ("a = [0, 1]", "a = [0, 1]\na = [0, 2]", r"(?s)line 12.*each name may be given once"),
        ("a = [0, 1]", "a = [0,5, 1,5]", "decimals take a point"),
        ("a = [0, 1]", "a = [1, 0]", "'a' needs low below high"),
        ("a = [0, 1]", "tank.area = [0, 1]", "needs quotation marks"),
        ("a = [0, 1]", "timeout = 5", "a setting belongs at the top"),
        ("target =", 'parameters = "p.txt"\ntarget =', "parameters belongs at the top"),
        ("target =", "vectorized = false\ntarget =", "vectorized is given twice"),
        ('"runs/a.db"', r'"C:\Users\a.db"', r"(?s)line 3.*write a path with /"),
        ('"python"', "“python”", r"(?s)line 7.*straight quotes"),
        ("model.py", "absent.py", "absent.py does not exist"),
        ("[simulator]", "[model]", "no key 'model'"),
    ],
)
def test_a_mistake_is_named(read, old, new, message):
    with pytest.raises(SpecError, match=message) as caught:
        read(STUDY.replace(old, new))
    assert "wave.toml" in str(caught.value)


def test_a_plugin_may_have_keys_with_capitals(read, monkeypatch):
    class Binding(simulators.PythonBackend):
        Kd: float

    monkeypatch.setattr(simulators, "backend_class", lambda kind: Binding)
    assert read(STUDY.replace("[simulator]", "[simulator]\nKd = 2")).backend.Kd == 2
