import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def call(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_is_whole_and_sweeps_outside_the_checkout(occam, tmp_path):
    source, home = tmp_path / "source", tmp_path / "venv"
    for folder in "pipeline", "conf", "hydra_plugins":
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        path.relative_to(source).as_posix().replace("conf/", "pipeline/conf/", 1)
        for path in source.rglob("*.*")
    }
    for file in "pyproject.toml", "README.md":
        shutil.copy(ROOT / file, source)
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    shutil.rmtree(source)

    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    install = ["install", "--no-deps", "--no-index", "--no-compile", wheel]
    call(sys.executable, "-m", "pip", "--python", python, *install, cwd=tmp_path)
    # Folders named in a .pth file lend their packages, but not their own .pth files, so an editable
    # install of the checkout stays out of sight.
    borrowed = [entry for entry in sys.path if entry.endswith("-packages")]
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    (packages / "borrowed.pth").write_text("\n".join(borrowed))

    found = call(python, "-c", "import pipeline.conf as c; print(c.__file__)", cwd=tmp_path)
    assert Path(found.strip()).is_relative_to(home)
    words = "trials=2", "model=legendre", "workers=1", f"store={occam.store}", "--json"
    result = json.loads(call(home / "bin" / "occam", "sweep", *words, cwd=tmp_path))
    assert result["trials"] == 2
    assert result["best"] == occam("select")["best"]
