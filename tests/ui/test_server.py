import json
import threading
from http.client import HTTPConnection

import pytest

from colspark.ui.server import PageServer


@pytest.fixture
def server(story):
    server = PageServer(story.simple_job((0, 1, {})).history(), 0)
    yield server
    server.close()


def ask(url, path, method="GET", **headers):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=30)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9999", "127.0.0.1:1", "[::1]:4040"])
def test_loopback_names_are_served_through_any_tunnel(server, host):
    assert server.server_address[0] == "127.0.0.1"
    assert json.loads(ask(server.url, "/api/jobs/0", Host=host)[1])["state"] == "succeeded"


@pytest.mark.parametrize("host", ["site.invalid", "localhost.site.invalid", "localhost:1@site.invalid", ""])
def test_other_names_are_refused(server, host):
    assert [ask(server.url, path, Host=host)[0] for path in ("/", "/api/application")] == [403, 403]


def test_it_only_reads_and_only_its_own_routes(server):
    assert {ask(server.url, "/api/jobs/0", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
    assert {ask(server.url, path)[0] for path in ("/api/jobs/1", "/api/jobs/x", "/assets/job.js")} == {404}


def test_a_second_server_takes_a_later_port(server):
    second = PageServer(server.history, server.server_address[1])
    second.close()
    assert second.server_address[1] > server.server_address[1]


def test_a_context_serves_only_once_asked_and_until_it_stops(make_sc):
    sc = make_sc(**{"spark.ui.port": 0})
    sc.range(5).count()
    assert "colspark-page" not in [thread.name for thread in threading.enumerate()]
    url = sc.uiWebUrl
    assert sc.uiWebUrl == url
    assert [job["name"] for job in json.loads(ask(url, "/api/application")[1])["jobs"]] == ["count"]
    sc.stop()
    with pytest.raises(ConnectionRefusedError):
        ask(url, "/")
