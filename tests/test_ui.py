import asyncio
import re
import signal
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import mlflow
import psutil
import pytest
import requests
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse

from lesionflow.errors import UserError
from lesionflow.tracking.guard import ASSISTANT, CLEAR_ADDRESS_BAR, NO_ASSISTANT, NO_SECRET, Guard
from lesionflow.tracking.store import artifact_location, local_uri
from lesionflow.tracking.ui import open_ui
from support import BIN

SECRET = "5ec4e7"
REPORT = "<h1>A report</h1>"


async def echo(scope, receive, send):
    await PlainTextResponse(b"inside?" + scope["query_string"])(scope, receive, send)


def ask(target="/", kind="http", **headers):
    """The guard's answer to one request, with no server."""
    path, _, query = target.partition("?")
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    raw = Headers({"host": "127.0.0.1:5000"} | named).raw
    scope = {"type": kind, "path": path, "query_string": query.encode(), "headers": raw}
    sent = []

    async def send(message):
        sent.append(message)

    asyncio.run(Guard(echo, SECRET)(scope, None, send))
    start, body = sent
    cookie = Headers(scope=start).get("set-cookie")
    return SimpleNamespace(status=start["status"], text=body["body"].decode(), cookie=cookie)


def cookie_from(host="127.0.0.1:5000"):
    return ask(f"/?token={SECRET}", host=host).cookie.partition(";")[0]


@pytest.mark.parametrize("wrong", ["", SECRET[:-1], SECRET + "0", SECRET.upper(), "é"])
@pytest.mark.parametrize("kind", ["http", "websocket"])
def test_a_wrong_secret_is_refused_wherever_it_is_given(kind, wrong):
    for answer in (
        ask(f"/?token={wrong}", kind),
        ask("/", kind, authorization=f"Bearer {wrong}"),
        ask("/", kind, cookie=cookie_from().replace(SECRET, wrong)),
    ):
        assert (answer.status, answer.text, answer.cookie) == (403, NO_SECRET, None)


def test_the_token_opens_any_path_and_mlflow_never_sees_it():
    assert ask(f"/file?path=a%26b&token={SECRET}&id=1&id=").text == "inside?path=a%26b&id=1&id="
    assert ask(f"/?token={SECRET}").text == "inside?"
    assert ask("/file", authorization=f"bearer {SECRET}").text == "inside?"


def test_a_browser_trades_the_token_for_a_cookie():
    first = ask(f"/?token={SECRET}", sec_fetch_mode="navigate", sec_fetch_site="cross-site")
    cookie, *attributes = first.cookie.split("; ")
    assert first.text == CLEAR_ADDRESS_BAR
    assert set(attributes) == {"Path=/", "HttpOnly", "SameSite=Strict"}
    assert ask(cookie=cookie, sec_fetch_mode="navigate", sec_fetch_site="none").text == "inside?"
    own_page = {"origin": "http://127.0.0.1:5000", "sec_fetch_site": "same-origin"}
    assert ask("/graphql", cookie=cookie, **own_page).text == "inside?"


def test_a_new_token_replaces_the_cookie_of_an_earlier_start():
    stale = cookie_from().replace(SECRET, "old")
    assert ask(f"/?token={SECRET}", cookie=stale).cookie.startswith(cookie_from())


def test_each_forwarded_port_has_its_own_cookie():
    jar = dict(cookie_from(f"localhost:{port}").split("=") for port in (5000, 8000))
    assert len(jar) == 2
    assert ask(host="localhost:8000", cookie=cookie_from("localhost:8000")).status == 200


@pytest.mark.parametrize(
    "page",
    [
        {"origin": "http://127.0.0.1:5001"},
        {"origin": "null"},
        {"sec_fetch_site": "same-site"},
        {"sec_fetch_site": "cross-site"},
    ],
    ids=str,
)
def test_another_page_cannot_ride_on_the_cookie(page):
    assert ask(cookie=cookie_from(), **page).status == 403


def test_a_port_in_use_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("results").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port"):
        open_ui(taken.getsockname()[1])


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """A real `lesionflow ui > ui.log`, and one run with a report."""
    folder = tmp_path_factory.mktemp("ui")
    (folder / "results").mkdir()
    log = folder / "ui.log"
    log.touch()
    log.chmod(0o644)
    command = [BIN / "lesionflow", "ui", "--port", "0"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.time() + 180
            while not (printed := re.search(r"Open (\S+)/\?token=(\w+)\n", log.read_text())):
                assert process.poll() is None and time.time() < deadline, log.read_text()
                time.sleep(0.2)
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                client = mlflow.MlflowClient(local_uri())
                experiment = client.create_experiment("study", artifact_location("study"))
            run = client.create_run(experiment).info.run_id
            client.log_text(run, REPORT, "report.html")
            yield SimpleNamespace(
                process=process, log=log, address=printed[1], token=printed[2], run=run
            )
            process.send_signal(signal.SIGHUP)
            process.wait(30)
        finally:
            process.kill()


@pytest.mark.slow
def test_without_the_secret_every_request_is_refused(ui):
    for path in (
        "/",
        "/health",
        "/version",
        "/graphql",
        "/static-files/favicon.ico",
        "/api/2.0/mlflow/runs/delete",
        f"/get-artifact?path=report.html&run_uuid={ui.run}",
        f"{ASSISTANT}/config",
    ):
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            answer = requests.request(method, ui.address + path, json={"run_id": ui.run})
            assert (answer.status_code, answer.text) == (403, NO_SECRET)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert requests.get(ui.address, headers=upgrade).text == NO_SECRET


@pytest.mark.slow
def test_the_owner_gets_in_by_address_by_cookie_and_by_script(ui, monkeypatch):
    report = f"{ui.address}/get-artifact?path=report.html&run_uuid={ui.run}"
    assert requests.get(f"{report}&token={ui.token}").text == REPORT
    with requests.Session() as browser:
        assert "<title>MLflow</title>" in browser.get(f"{ui.address}/?token={ui.token}").text
        assert browser.get(report).text == REPORT
    forwarded = {"Host": "localhost:8123"}  # as after `ssh -L 8123:127.0.0.1:PORT`
    assert requests.get(f"{report}&token={ui.token}", headers=forwarded).text == REPORT

    with pytest.raises(mlflow.MlflowException, match="MLFLOW_TRACKING_TOKEN"):
        mlflow.MlflowClient(ui.address).get_run(ui.run)
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", ui.token)
    assert mlflow.MlflowClient(ui.address).get_run(ui.run).info.lifecycle_stage == "active"


@pytest.mark.slow
def test_the_assistant_is_off_even_for_the_owner(ui):
    from mlflow.server.assistant.api import assistant_router

    answer = requests.get(f"{ui.address}{assistant_router.prefix}/config?token={ui.token}")
    assert (answer.status_code, answer.text) == (403, NO_ASSISTANT)


@pytest.mark.slow
def test_one_process_listens_on_one_socket_and_shows_others_no_secret(ui):
    assert requests.get(f"{ui.address}/health?token={ui.token}").text == "OK"
    process = psutil.Process(ui.process.pid)
    listening = [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert [f"http://{host}:{port}" for host, port in listening] == [ui.address]
    assert not any(c.laddr for c in process.net_connections("unix"))
    assert process.children() == []
    assert ui.token not in " ".join(process.cmdline())

    files = [path for path in ui.log.parent.rglob("*") if path.is_file()]
    assert [path for path in files if ui.token.encode() in path.read_bytes()] == [ui.log]
    assert ui.log.read_text().count(ui.token) == 1
    assert ui.log.stat().st_mode & 0o777 == 0o600
