import pytest

from tests.service.server import Server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as server:
        server.attach("product", "def f(a, b, c):\n    return {'y': 2 * a * b + c, 'z': b * c}")
        server.client.create("done", "product", dict.fromkeys("abc", (0, 1)), budget=300)
        server.client.wait("done", 100)
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def server(shared_server):
    """One service for many tests, with the simulator "product" and its finished study "done"."""
    yield shared_server
    for study in shared_server.client.studies():
        if study.name != "done":
            shared_server.client.delete(study.name)
