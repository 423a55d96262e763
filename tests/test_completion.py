import os
import pty
import shutil
import subprocess
import sys

import pytest

from pipeline.cli.completion import complete
from pipeline.cli.main import run
from pipeline.store.fields import IDENTITY

ODD = "my $(touch hacked) study"


@pytest.fixture
def store(occam):
    client = occam.client()
    for name in "Houses", ODD, "gone":
        number = client.create_experiment(name, tags={IDENTITY: "0"})
    client.delete_experiment(number)
    return occam.store


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("re", ["report", "reproduce"]),
        ("sweep sto", ["stopping.", "stopping=", "store="]),
        ("sweep data=di", ["diabetes", "digits"]),
        ("sweep data=sine data.n", ["data.n=", "data.noise_variance="]),
        ("sweep data=table data.nu", ["data.numeric="]),
        ("sweep tracking.u", ["tracking.uri="]),
        ("sweep space.la", ["space.lam="]),
        ("sweep rule=", ["min", "one_se", "path"]),
        ("sweep --res", ["--resolve"]),
        ("sweep data.path=", []),  # which leaves it to the shell's file names
        ("sweep 'space.lam=ta", []),
        ("experiment con", ["constraint"]),
        ("experiment regularizers network.b", ["network.beta="]),
        ("select Hou", []),
        ("nonsense ", []),
    ],
)
def test_commands_keys_and_options(line, found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert complete(f"occam {line}") == found
    assert not list(tmp_path.iterdir())


def test_the_names_of_studies_come_with_nothing_heavy(store):
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "completion"]
    line = f"--line=occam select store={store} "
    done = subprocess.run([*command, line], capture_output=True, text=True, check=True)
    assert {
        word for word in done.stdout.splitlines() if word[0] != "-" and word[-1] not in "=."
    } == {"Houses", ODD}
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"numpy", "mlflow", "hydra", "pydantic", "yaml"}


def test_a_study_is_offered_without_mlflow_and_not_once_it_is_deleted(occam):
    occam("sweep", "model=legendre", "trials=1", "name=Houses")
    line, client = f"occam select store={occam.store} Hou", occam.client()
    assert complete(line) == ["Houses"]
    client.delete_experiment(client.get_experiment_by_name("Houses").experiment_id)
    assert complete(line) == []
    (occam.store / "mlflow.db").unlink()
    assert complete(line) == ["Houses"]


@pytest.mark.parametrize("shell", ["bash --norc -i", "zsh -f -i"])
def test_tab_in_a_real_shell(shell, store, tmp_path, capsys):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"needs {shell.split()[0]}")
    assert run(["completion"]) == 0
    (tmp_path / "script").write_text(capsys.readouterr().out)
    (tmp_path / "rows.csv").touch()
    typed = [
        'eval "$(cat script)"; occam() { printf "%s|" "$@" >> typed; }',
        "occam sw\tdata=ta\tdata.pa\tro\t",
        f"occam select store={store} my\t",
        "exit\n",
    ]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, "\n".join(typed).encode())
    subprocess.run(
        shell.split(),
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "vt100"},
        start_new_session=True,
        timeout=60,
    )
    for end in keyboard, terminal:
        os.close(end)
    expected = f"sweep|data=table|data.path=rows.csv|select|store={store}|{ODD}|"
    assert (tmp_path / "typed").read_text() == expected
    assert not (tmp_path / "hacked").exists()
