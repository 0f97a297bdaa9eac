import pytest

from tests.core.kills import kill_repeatedly


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "tell"])
def test_kills_lose_no_committed_result(tmp_path, command):
    counts, _ = kill_repeatedly(tmp_path, command, rounds=10, seed=0)
    assert counts[-1] > counts[0]
