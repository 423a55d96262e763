"""`occam ui` as a real process, and its pages in a real browser."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import pipeline
from pipeline.tracking.database import load_mlflow
from tests.conftest import mlflow_client
from tests.durability.harness import live_runs, until

QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # routing would disable the cache
]
PATIENCE = 60_000  # milliseconds
DONE = "attributes.status = 'FINISHED'"
CUT = "cells => cells.filter(c => c.scrollWidth > c.clientWidth).map(c => c.innerText)"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study's answer and its store, which has moved to an awkward path since."""
    folder = tmp_path_factory.mktemp("ui")
    space = {"iterations": [20, 40], "width": [4, 16], "depth": [1, 2]}
    answer = pipeline.sweep(trials=6, space=space, workers=1, store=str(folder / "old")).answer
    return answer, (folder / "old").rename(folder / "my runs? 100%20 #é")


@pytest.fixture(scope="module")
def links(study):
    with serving(study[1]) as (_, printed):
        yield printed


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def page(browser):
    """As on a first visit. It may ask nothing of any other machine."""
    context, asked = browser.new_context(viewport={"width": 2000, "height": 900}), []
    context.set_default_timeout(PATIENCE)
    context.on("request", lambda request: asked.append(urlsplit(request.url)))
    yield context.new_page()
    context.close()
    assert {url.hostname for url in asked if url.scheme.startswith("http")} == {"127.0.0.1"}


def column(page, name):
    return page.get_by_role("columnheader", name=name).first


def shows_the_table(page, answer):
    expect(page.get_by_role("link", name=f"★ #{answer['best']['trial']} ")).to_be_visible()
    for name in "E_in", "E_val", "E_out", "space/lam":
        expect(column(page, name)).to_be_visible()


def follow(page, link):
    """MLflow opens these links in a new tab."""
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=link, exact=isinstance(link, str)).last.click()
    page.close()
    return opened.value


def leads_to_the_model(page):
    page = follow(page, re.compile("model$"))
    expect(page.get_by_text("delivered/E_out", exact=True)).to_be_visible()
    page.get_by_role("link", name="Artifacts").click()
    expect(page.get_by_text("MLmodel", exact=True).first).to_be_visible()


@contextmanager
def serving(store, port=0, *words):
    command = [sys.executable, "-m", "pipeline", "ui", f"store={store}", f"port={port}"]
    with subprocess.Popen(
        [*command, *words, "--json"], stdout=subprocess.PIPE, text=True
    ) as server:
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


def test_one_small_process_on_loopback_takes_a_free_port_and_stops_cleanly(study):
    answer, store = study
    with socket.create_server(("127.0.0.1", 0)) as busy:
        wanted = busy.getsockname()[1]
        with serving(store, wanted, answer["study"]) as (server, links):
            port, process = links["port"], psutil.Process(server.pid)
            assert port != wanted and links["study"] == answer["study"]
            run = live_runs(store, "selection", answer["study"])[0].info.run_id
            status, page = get(port, f"/get-artifact?path=report.html&run_uuid={run}")
            assert status == 200 and b"The best" in page
            assert get(port, "/", Host="elsewhere.invalid")[0] == 403
            telemetry = json.loads(get(port, "/ajax-api/3.0/mlflow/ui-telemetry")[1])
            assert telemetry["disable_ui_telemetry"]
            assert {c.laddr.ip for c in process.net_connections()} == {"127.0.0.1"}
            assert not process.children()  # so even kill -9 leaves nothing behind
            assert process.memory_info().rss < 600e6
            server.send_signal(signal.SIGTERM)
            assert server.wait(30) == 0
    assert list(store.parent.iterdir()) == [store]


def test_a_moved_store_names_its_new_folder_and_serves_its_model(study, links, monkeypatch):
    answer, store = study
    client, stored = mlflow_client(store), pipeline.load(answer["study"], store).record.files
    assert store.name in client.get_experiment("1").tags["mlflow.note.content"]
    source, mlflow = client.search_logged_models(["1"])[0].source_run_id, load_mlflow()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{links['port']}")
    with TemporaryDirectory() as folder:
        copy = mlflow.artifacts.download_artifacts(f"runs:/{source}/model", dst_path=folder)
        assert Path(copy, "MLmodel").read_text() == stored("model/MLmodel").read_text()


def test_the_links_land_on_the_charts_the_winner_and_the_report(links, page):
    page.set_viewport_size({"width": 1400, "height": 1800})
    page.goto(links["charts"])
    plots = page.locator(".js-plotly-plot")
    for index, error in enumerate(["E_in", "E_val", "E_out"]):
        expect(plots.nth(index).locator(".ytitle")).to_have_text(error)
        expect(plots.nth(index).locator(".xtitle")).to_have_text("log10_lam")
        expect(plots.nth(index).locator(".point")).to_have_count(6 + 16)  # the λ path too
        expect(plots.nth(3 + index).locator(".js-line").nth(5)).to_be_attached()
    for axis in "depth", "width", "log10_lam", "iterations", "E_val":
        expect(page.locator(".parcoords")).to_contain_text(axis)

    page.goto(links["winner"])
    expect(page.get_by_text("curve/E_in vs curve/E_val vs curve/E_out")).to_be_visible()
    expect(plots.first.locator(".js-line").nth(2)).to_be_attached()
    expect(page.get_by_role("button", name="Override saved view")).to_have_count(0)

    page.set_viewport_size({"width": 700, "height": 900})
    page.goto(links["report"])
    report = page.frame_locator("iframe.mlflow-html-iframe")
    expect(report.locator("h1")).to_contain_text("The best λ")


def test_two_clicks_keep_the_view_through_reload_back_compare_and_another_study(study, links, page):
    answer, store = study
    pipeline.sweep(
        model="legendre", trials=2, lam_path=False, name="other", store=str(store), workers=1
    )
    training = page.get_by_role("link", name="Model registry")  # the GenAI pages lack it
    page.goto(links["url"])
    shows_the_table(page, answer)
    expect(page.get_by_text("Welcome to MLflow Assistant")).to_have_count(0)
    page.get_by_role("button", name="Override saved view").click()
    page.reload()
    shows_the_table(page, answer)
    page.get_by_role("link", name="★").click()
    expect(page.get_by_text("About this run")).to_be_visible()
    page.get_by_text("Model training", exact=True).click()
    shows_the_table(page, answer)

    page.get_by_role("link", name="★").click()
    expect(page.get_by_text("About this run")).to_be_visible()
    expect(training).to_be_visible()
    page.go_back()
    shows_the_table(page, answer)
    for row in 1, 2:
        page.locator(f".ag-row[row-index='{row}'] .ag-selection-checkbox").click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    expect(training).to_be_visible()
    expect(page.get_by_text("Infinity")).to_have_count(0)

    page.goto(f"http://127.0.0.1:{links['port']}/#/experiments")
    expect(page.get_by_text(re.compile(r"Finished \d trials: winner's E_val"))).to_have_count(2)
    page.get_by_role("link", name="other").click()
    expect(training).to_be_visible()
    page = follow(page, "Table")
    expect(column(page, "space/order")).to_be_visible()
    leads_to_the_model(page)


def test_a_long_study_by_auc_leads_with_its_winner_and_its_members(occam, page):
    words = "data=breast_cancer", "metric=auc", "trials=120", "sampler=random", "space.width=4"
    short = "space.iterations=30", "validation=holdout", "stopping.checkpoints=4", "model.copies=1"
    said = occam("sweep", *words, *short)
    members = {m["trial"]: m["weight"] for m in said["final"]["members"] if m["trial"] is not None}
    runs = occam.client().search_runs(["1"], order_by=["tags.`occam.order`"])
    marked = 1 + len(members.keys() - {said["best"]["trial"]})
    shares = {
        int(r.data.tags["occam.trial"]): r.data.tags.get("occam.share") for r in runs[:marked]
    }
    assert all(shares[trial] == f"{share:.0%}" for trial, share in members.items())
    aucs = [run.data.metrics["auc_val"] for run in runs[marked:-1]]
    assert (np.diff(aucs) < 1e-12).all()
    pruned = [run.info for run in runs if run.data.tags.get("occam.status") == "pruned"]
    assert pruned and all(run.status == "KILLED" and "(pruned)" in run.run_name for run in pruned)
    (model,) = occam.client().search_logged_models(["1"])
    assert model.source_run_id == runs[-1].info.run_id and runs[-1].info.run_name == "selection"
    assert all(f"run {trial}" in model.tags["members"] for trial in members)

    with serving(occam.store) as (_, links):
        page.goto(links["table"])
        first = page.locator(".ag-row[row-index='0']").get_by_role("link", name="★")
        expect(first).to_be_in_viewport()
        expect(column(page, "auc_val")).to_be_in_viewport()
        expect(page.get_by_text("Finished 120 trials")).to_contain_text("delivered auc_out")
        page.locator(".ag-body-viewport").evaluate("rows => rows.scrollTo(0, 1e5)")
        page.get_by_role("button", name="Load more").click()
        expect(page.get_by_text(f"{len(runs)} matching runs")).to_be_visible()


def test_an_interrupted_sweep_says_that_it_has_stopped(occam):
    def description():
        return occam.client().get_experiment("1").tags.get("mlflow.note.content", "")

    class Interrupter(pipeline.Observer):
        def progressed(self, progress):
            if progress.done == 9:
                until(
                    lambda: occam.client().get_experiment_by_name("s") and "8 of" in description()
                )
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pipeline.sweep(model="legendre", name="s", store=occam.store, observer=Interrupter())
    assert description().startswith("Stopped after 8 of 128 trials")


def tiny(width):
    return -6.297035712345678e-7 / width


def test_an_empty_store_shows_its_first_sweep_as_it_runs(occam, page):
    """The trials are of a maximised objective, with numbers that need their exponents."""

    class Watcher(pipeline.Observer):
        def progressed(self, progress):
            if progress.done == 4:  # the first wave alone has been recorded
                until(lambda: len(occam.client().search_runs(["1"], DONE)) == 3)
                until(lambda: "3 of 4" in str(occam.client().get_experiment("1").tags))
                page.goto(links["table"])
                expect(page.get_by_text("3 of 4 trials done")).to_contain_text("so far is #2")
                expect(page.get_by_role("link", name="width=")).to_have_count(3)
                seen.extend(page.locator(".ag-cell[col-id*=E_val]").all_inner_texts())
                seen.append(page.locator(".ag-cell[col-id*=etric]").evaluate_all(CUT))

    with serving(occam.store) as (server, links):
        assert links["study"] is None
        assert b"Waiting for" in get(links["port"], "/occam/report")[1]
        words = ["sampler=grid", "sampler.wave=3", "direction=maximize", "workers=1"]
        seen, given = [], {"objective": tiny, "space": {"width": [1, 2, 4, 16]}}
        pipeline.sweep(**given, settings=words, store=str(occam.store), observer=Watcher())
        assert ([*map(float, seen[:3])], seen[3]) == ([tiny(4), tiny(2), tiny(1)], [])

        page.set_viewport_size({"width": 700, "height": 900})
        page.goto(links["table"])
        expect(page.get_by_role("link", name="★ #3 width=16")).to_be_in_viewport()
        expect(page.get_by_role("link", name="Report", exact=True)).to_be_in_viewport()
        before = get(links["port"], "/occam/report")
        pipeline.sweep(**given, settings=[*words, "rule=one_se"], store=str(occam.store))
        status, now = get(links["port"], "/occam/report")
        run = live_runs(occam.store, "selection", occam.record().name)[0].info.run_id.encode()
        assert (status, run in now, run in before[1]) == (302, True, False)
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


@pytest.mark.parametrize(
    ("word", "cause"),
    [("port=http", "port must be"), ("port=70000", "port must be"), ("absent", "no study")],
)
def test_bad_input(occam, word, cause):
    code, _, err = occam.run("ui", word)
    assert code == 2 and cause in err
