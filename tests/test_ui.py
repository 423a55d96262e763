"""`occam ui` as a real process, and its pages in a real browser."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import pipeline
from pipeline.study.browse import pages
from pipeline.tracking.read import record
from pipeline.tracking.store import Store

QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study's answer and its store, which has moved to an awkward path since."""
    folder = tmp_path_factory.mktemp("ui")
    space = {"iterations": [20, 40], "width": [4, 8], "depth": [1, 2]}
    answer = pipeline.sweep(trials=6, space=space, workers=1, store=str(folder / "old")).answer
    return answer, (folder / "old").rename(folder / "my runs? 100%20 #é")


@contextmanager
def serving(store, port=0):
    command = [sys.executable, "-m", "pipeline", "ui", f"store={store}", f"port={port}", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = ""
            while not printed.endswith("}\n") and (line := server.stdout.readline()):
                printed += line
            yield server, json.loads(printed)
        finally:
            server.kill()


def get(port, path, **headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_one_small_process_on_loopback_takes_a_free_port_and_stops_cleanly(study, stop):
    answer, store = study
    with socket.create_server(("127.0.0.1", 0)) as busy:
        wanted = busy.getsockname()[1]
        with serving(store, wanted) as (server, links):
            port, process = links["port"], psutil.Process(server.pid)
            assert port != wanted and links["study"] == answer["study"]
            run = record(Store.at(store)).selection().run_id
            status, page = get(port, f"/get-artifact?path=report.html&run_uuid={run}")
            assert status == 200 and b"The best" in page
            assert get(port, "/", Host="elsewhere.invalid")[0] == 403
            telemetry = json.loads(get(port, "/ajax-api/3.0/mlflow/ui-telemetry")[1])
            assert telemetry["disable_ui_telemetry"]
            assert {c.laddr.ip for c in process.net_connections()} == {"127.0.0.1"}
            assert not process.children()  # so even kill -9 leaves nothing behind
            assert process.memory_info().rss < 600e6
            server.send_signal(stop)
            assert server.wait(30) == 0
    assert list(store.parent.iterdir()) == [store]


def test_the_links_land_on_the_table_the_charts_and_the_report(study):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    answer, store = study
    expect.set_options(timeout=PATIENCE)
    with serving(store) as (_, links), sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page, outside = browser.new_page(viewport={"width": 1900, "height": 1800}), []
        page.set_default_timeout(PATIENCE)
        page.route(
            lambda url: not url.startswith(f"http://127.0.0.1:{links['port']}/"),
            lambda route: (outside.append(route.request.url), route.abort()),
        )

        page.goto(links["url"])
        expect(page.get_by_role("link", name=f"★ #{answer['best']['trial']} path")).to_be_visible()
        for column in "E_in", "E_val", "E_out", "lam", "depth", "width", "iterations":
            expect(page.get_by_role("columnheader", name=column).first).to_be_visible()
        expect(page.get_by_text(f"run {answer['best']['trial']} wins")).to_be_visible()
        expect(page.get_by_text("Welcome to MLflow Assistant")).to_have_count(0)

        page.goto(links["charts"])
        plots = page.locator(".js-plotly-plot")
        for index, error in enumerate(["E_in", "E_val", "E_out"]):
            expect(plots.nth(index).locator(".ytitle")).to_have_text(error)
            expect(plots.nth(index).locator(".xtitle")).to_have_text("log10_lam")
            expect(plots.nth(index).locator(".point")).to_have_count(6 + 16)  # the λ path too
            expect(plots.nth(3 + index).locator(".js-line").nth(5)).to_be_attached()
        for axis in "depth", "width", "log10_lam", "iterations", "E_val":
            expect(page.locator(".parcoords")).to_contain_text(axis)

        link = page.get_by_role("link", name="Report", exact=True).evaluate("link => link.href")
        assert link == links["report"]
        page.goto(link)
        report = page.frame_locator("iframe.mlflow-html-iframe")
        expect(report.locator("h1")).to_contain_text("The best λ")
        expect(report.locator("#validation .chart")).to_be_visible()
        assert outside == []


def test_an_unfinished_study_has_a_view_too(occam, monkeypatch):
    monkeypatch.setattr("pipeline.study.sweep.publish", lambda *args: None)
    occam("sweep", "model=legendre", "trials=2", "workers=1")
    assert list(pages(record(Store.at(occam.store)))) == ["table", "charts"]
    view = json.loads(occam.client().get_experiment("1").tags["mlflow.sharedViewState.occam"])
    assert {"params.`lam`", "params.`order`"} <= set(json.loads(view["state"])["selectedColumns"])


def test_it_serves_a_store_that_has_no_study_yet(occam):
    with serving(occam.store) as (_, links):
        assert (links["study"], get(links["port"], "/")[0]) == (None, 200)


@pytest.mark.parametrize(
    ("word", "cause"),
    [("port=http", "port must be"), ("port=70000", "port must be"), ("absent", "no study")],
)
def test_bad_input(occam, word, cause):
    code, _, err = occam.run("ui", word)
    assert code == 2 and cause in err
