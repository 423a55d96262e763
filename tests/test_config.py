import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from pipeline.cli.commands import GROUPS
from pipeline.cli.main import run
from pipeline.config import PACKAGED
from pipeline.config.compose import compose, expand
from pipeline.core.custom import function
from pipeline.core.settings.as_yaml import config_yaml
from pipeline.core.settings.check import flatten
from pipeline.core.settings.space import Choice, Interval
from pipeline.core.trial import Trial
from pipeline.errors import InputError
from pipeline.learners.learner import Stack, fit_stack
from pipeline.reports.listing import comparison_text, studies_text
from pipeline.search.study import Search
from pipeline.study.plan import make_plan

REFUSED = {
    "trails=3": "trails is not a setting. Did you mean trials?",
    "+trails=3": "Did you mean trials?",
    "++data.noise_varience=1": "Did you mean data.noise_variance?",
    "+zzz.qqq=1": "zzz.qqq is not a setting. Choose from",
    "modle=linear": "Did you mean model?",
    "modle.batch_size=8": "Did you mean model.batch_size?",
    "lam=0.1": "Did you mean space.lam?",
    "lam=0.1,1": "Did you mean space.lam?",
    "lambda=0.1": "Did you mean space.lam?",
    "model.depth=2": "Did you mean space.depth?",
    "folds=10": "Did you mean validation.folds?",
    "path=x.csv": "Did you mean data.path, with data=table?",
    "data.path=x.csv": "Add data=table",
    "data=x.csv": "data=table data.path=x.csv",
    "data=table": "data.path=FILE",
    "data=diabetes data.n=10": "data=legendre",
    "regularizer.gamma=high_order": "Add regularizer=tikhonov",
    "+space.lamb=1": "Did you mean 'space.lam'?",
    "space.lambda=1": "space.lam",
    "space.epochs=3": "Did you mean 'space.iterations'?",
    "model=mpl": "Did you mean 'mlp'?",
    "model=mlp,linear": "Add -m",
    "seed=1,2": "Add -m",
    "trials": "key=value",
    "=3": "key=value",
    "~pruner": "key=value",
    "trials.x=3": "trials must be",
    "hydra.run.dir=x": "hydra.run.dir is not a setting",
    "space.optimizer.lr=1,2": "Write space.optimizer_lr",
    "space.lr=null,1": "space.lr",
    "queue=[{depth:1.5}]": "depth in queue takes whole numbers",
    "objective=a.py:f space.norm=1,inf": "space.norm takes numbers that are finite",
    "objective=a.py:f objective.norm=inf": "norm takes numbers that are finite",
    "objective=a.py:f queue=[{norm:inf}]": "queue takes numbers that are finite",
    "queue=[3]": "queue lists settings",
    "queue={lam:1}": "queue lists settings",
    "when.a.b=interval(0,1)": "a value or a list",
    "objective=train.py": "Write FILE.py:FUNCTION",
    "objective.epochs=3": "names no function",
    "objective=": "names no function",
    "objective=a.py:f objective.c=1 model.arguments=3": "Cannot compose",
    "objective=a.py:f model=b.py:g": "another model=",
    "objective=a.py:f objective.o._target_=b.g": "cannot have o._target_",
    "space=3": "space holds keys",
    "space.lam=": "space.lam",
    "space.lam=[]": "space.lam has no usable values",
    "space.lam=interval(5,1)": "smaller number first",
    "space.lam=interval(1,1)": "give one value",
    "space.lam=interval(1": "check its brackets",
    "space.lam=interval(a,b)": "space.lam",
    "space.lam=tag(lgo,interval(1,5))": "the only tag is log",
    "space.lam=tag(log,interval(0,5))": "must start above 0",
    "space.lam=-1": "space.lam takes numbers from 0",
    "space.lam=nan": "space.lam takes numbers",
    "space.depth=range(5,1)": "is empty",
    "space.depth=range(2,2)": "is empty",
    "space.depth=range(1,5,0)": "space.depth",
    "space.width=8.5": "space.width takes whole numbers",
    "space.width=wide": "space.width takes whole numbers",
    "trials=many": "trials must be a whole number, or 'auto'; got 'many'.",
    "trials=2.5": "trials must be a whole number",
    "trials=0": "trials must be greater than or equal to 1",
    "trials=true": "trials is not a switch",
    "seed=": "seed must be a whole number",
    "lam_path=maybe": "lam_path must be true or false",
    "data.noise_variance=high": "data.noise_variance must be a number",
    "model.optimizer=lion": "'adam'",
    "model.activation=relu,silu": "sweep space.activation",
    "model.by_size=3": "model.by_size must be a list",
    "model.by_size=[{rows:many}]": "model.by_size.0.rows must be a whole number",
    "model.by_size=[{rows:0,zzz:1}]": "model.by_size.0.zzz is not a setting",
    "model.kind=mpl": "model.kind cannot be 'mpl'. Did you mean 'mlp'?",
    "model.copies=true": "model.copies is not a switch",
    "data.legendre=1": "data.legendre is not a setting. Choose from: seed, kind, n, order",
    "tracking=3": "tracking must be a group of settings; got 3.",
    "regularizer=tikhonov regularizer.gamma=[1,-1]": "regularizer.gamma must be 'low_order' or",
    "validation.group=a validation.time=b": "cannot both be set",
    "model.by_size=[3]": "model.by_size",
    "regularizer=tikhonov": "Use model=legendre",
    "model=linear space.depth=2": "space.depth has no effect",
    "model=legendre data=xor": "one numeric input",
    "model=linear model.solver=closed_form regularizer=weight_elimination": "no closed form",
    "sampler=grid": "needs listed values",
    "validation.group=id": "data=table",
    "name=${oc.env:OCCAM_UNSET}": "OCCAM_UNSET",
    "--config-dir absent": "does not exist",
    "--config-name study": "needs --config-dir",
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_fix_and_writes_nothing(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["sweep", *shlex.split(words)]) == 2
    assert REFUSED[words] in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("3", Choice(values=(3,))),
        ("16,32", Choice(values=(16, 32))),
        ("[16,32]", Choice(values=(16, 32))),
        ([16, 32], Choice(values=(16, 32))),
        (np.array([16, 32]), Choice(values=(16, 32))),
        ("range(1,5)", Interval(low=1, high=4, integer=True)),
        (range(1, 5), Interval(low=1, high=4, integer=True)),
        ("range(2,7,2)", Choice(values=(2, 4, 6))),
        ("tag(log,interval(8,64))", Interval(low=8, high=64, log=True, integer=True)),
    ],
)
def test_the_sweep_grammar(given, expected):
    assert compose(values={"space": {"width": given}}).space == {"width": expected}
    if isinstance(given, str):
        assert compose([f"+space.width={given}"]).space == {"width": expected}


@pytest.mark.parametrize(
    "text",
    ["Größe (m²), [net]", "a=b", "007", "1e3", "true", r"C:\${x}\y", "${a b}", "???", "it's"],
)
def test_paths_and_column_names_are_taken_as_typed(text):
    data = compose(["data=table", f"data.path={text}", f"data.target={text}"]).data
    assert (data.path, data.target) == (text, text)
    assert compose(values={"data": {"kind": "table", "drop": [text]}}).data.drop == (text,)


def test_the_environment_is_read_but_not_printed(monkeypatch, capsys):
    monkeypatch.setenv("OCCAM_TEST", "17")
    words = ["trials=${oc.env:OCCAM_TEST}", "store=${oc.env:OCCAM_TEST}/runs", "seed=${trials}"]
    settings = compose([*words, "space.width=${oc.env:OCCAM_TEST}"])
    assert (settings.trials, settings.store, settings.seed) == (17, "17/runs", 17)
    assert settings.space["width"] == Choice(values=(17,))
    assert run(["sweep", "--cfg", "job", "--json", "data=sine", *words]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["data"]["kind"], printed["store"]) == ("sine", "${oc.env:OCCAM_TEST}/runs")


def test_naming_a_kind_chooses_its_file():
    assert compose(["model.kind=plain_mlp"]) == compose(["model=plain_mlp"])


def printed(capsys, *words):
    assert run(["sweep", "--cfg", *words]) == 0
    return capsys.readouterr().out


def test_the_printed_config_is_the_one_that_will_run(mine, capsys):
    words = ["data=iris", "validation=holdout", "space.lam=1,2", "pruner=none"]
    before, text = set(Path().iterdir()), printed(capsys, *words)
    assert set(Path().iterdir()) == before
    values, plan = yaml.safe_load(text), make_plan(compose(words))
    assert {key for key, value in flatten(values) if value == "auto"} <= {"loss.kind"}
    assert list(values["space"]) == list(plan.settings.space)
    Path("saved.yaml").write_text(text)
    assert make_plan(compose(config_name="saved.yaml")).settings == plan.settings


def test_a_config_that_cannot_run_yet_is_printed_with_the_reason(capsys):
    assert run(["sweep", "--cfg", "data=table"]) == 0
    out, err = capsys.readouterr()
    assert ("target: null" in out, "data.path=FILE" in err) == (True, True)


def test_each_study_of_a_multirun_is_printed(mine, capsys):
    words = ["-m", "name=a", "model=linear", "data.n=30,2000", "seed=${data.n}"]
    found = [
        (c["name"], c["trials"], c["seed"]) for c in yaml.safe_load_all(printed(capsys, *words))
    ]
    assert found == [("a-30", 64, "${data.n}"), ("a-2000", 32, "${data.n}")]
    resolved = json.loads(printed(capsys, *words, "--resolve", "--json"))["studies"]
    assert [config["seed"] for config in resolved] == [30, 2000]


@pytest.mark.parametrize(
    "words",
    [
        "space.lam=tag(log,interval(1.23456789e-7,1e20)) space.depth=range(1,3) rule=one_se",
        "model=plain_mlp data=wine regularizer=weight_elimination queue=[{depth:1}]",
        "model=legendre regularizer=tikhonov regularizer.gamma=[1,2.5] space.order=1 space.C=1,2",
        "model=linear sampler=grid space.lam=0,1e-9 validation=loo name=1e3",
        "data=table data.path=rows.csv data.target=y data.missing=[1e3,no,null,${x}]",
        "model=mine.py:net data=mine.py:f regularizer=mine.py:p metric=mine.py:worst",
        "objective=mine.py:g objective.p=['1e3',1e3] space.a='a,b','1' space.b=x when.b.a='1'",
    ],
)
def test_the_recorded_config_runs_the_same_study(words, mine):
    plan = make_plan(compose(re.split(r" (?=[\w.]+=)", words)))
    Path("config.yaml").write_text(config_yaml(plan.config))
    again = make_plan(compose(config_name="config.yaml"))
    assert (again.name, again.identity, again.config) == (plan.name, plan.identity, plan.config)


def test_help_lists_the_groups_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "sweep", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "plain_mlp" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"numpy", "torch", "mlflow", "hydra", "pydantic", "pandas"}


CODE = """
def f(x, slope=1): return slope * x[:, 0]
def g(depth=1, **others): return depth
def p(w, power=2): return abs(w) ** power
def squared(y, predicted, scale=1): return scale * (y - predicted) ** 2
def worst(y, predicted): return abs(y - predicted).max()
def net(inputs, outputs, bias=True):
    import torch
    return torch.nn.Linear(inputs, outputs, bias)
"""
NEEDS = {
    "data=table": "data.path=rows.csv data.target=y",
    "data=custom": "data.function=mine.py:f",
    "model=custom": "model.build=mine.py:net",
    "regularizer=custom": "regularizer.penalty=mine.py:p",
    "loss=custom": "loss.function=mine.py:squared",
    "metric=custom": "metric.function=mine.py:worst",
    "metric=cost": "data=iris metric.costs={1:5}",
    "metric=scorer": "metric.name=explained_variance",
    "model=function": "model.build=mine.py:g",
    "data=none": "objective=mine.py:g",
    **dict.fromkeys(("loss=squared_log", "metric=rmsle"), "data=diabetes"),
    **dict.fromkeys(("loss=log", "metric=auc", "metric=f1"), "data=iris"),
    **dict.fromkeys(("metric=error_rate", "metric=balanced_error"), "data=iris"),
    "regularizer=tikhonov": "model=legendre",
    "sampler=grid": "model=linear space.lam=1,2",
    "validation=loo": "model=linear",
}


@pytest.mark.parametrize(
    "choice",
    [f"{g}={path.stem}" for g in GROUPS for path in sorted(PACKAGED.glob(f"{g}/*.yaml"))],
)
def test_every_yaml_trains_a_trial(choice, mine):
    plan = make_plan(compose([choice, *NEEDS.get(choice, "").split()]))
    (params,) = Search(plan.settings.space, plan.settings.sampler, 0).ask(range(1))
    params |= {key: least for key, least in (("iterations", 2), ("width", 4)) if key in params}
    (fit,) = fit_stack(Stack(plan.learner, (Trial(0, params),)), plan.split)
    errors = ("E_in", "E_val", "E_out") if plan.split.folds or plan.split.whole else ("E_val",)
    assert np.isfinite([fit.score.error, *(fit.metrics[key] for key in errors)]).all()


@pytest.fixture
def custom(tmp_path):
    def composed(files, *words, name="config"):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        return compose(words, config_dir=tmp_path, config_name=name)

    return composed


@pytest.mark.parametrize("name", ["config", "study"])
@pytest.mark.parametrize(
    "head",
    [
        "data: sine",
        "defaults: [{data: sine}]",
        "defaults: [config, {override data: sine}, _self_]",
        "defaults: [{override /data: sine}]",
        "defaults: [base]",
    ],
)
def test_a_custom_config_file_comes_on_top_of_ours(custom, head, name):
    files = {f"{name}.yaml": f"{head}\ntrials: 7\nspace:\n  width: 4,8", "base.yaml": "data: sine"}
    assert custom(files, name=name) == compose(["data=sine", "trials=7", "space.width=4,8"])
    changed = custom(files, "data=xor", "trials=9", name=name)
    assert changed == compose(["data=xor", "trials=9", "space.width=4,8"])


def test_custom_options_and_groups(custom, monkeypatch):
    monkeypatch.setenv("OCCAM_TEST", "/tables")
    files = {
        "data/houses.yaml": "defaults: [table]\npath: ${oc.env:OCCAM_TEST}/h.csv\ntarget: price",
        "experiment/quick.yaml": "# @package _global_\n"
        "defaults: [{override /model: linear}]\nseed: 5",
    }
    expected = ["data=table", "data.path=/tables/h.csv", "data.target=price", "model=linear"]
    for plus in "", "+":
        assert custom(files, "data=houses", f"{plus}experiment=quick") == compose(
            [*expected, "seed=5"]
        )


def test_a_new_option_starts_from_the_amended_one(custom):
    files = {"data/noisy.yaml": "defaults: [sine]\nnoise_variance: 0.5", "data/sine.yaml": "n: 7"}
    expected = compose(["data=sine", "data.n=7", "data.noise_variance=0.5"])
    assert custom(files, "data=noisy") == expected


def test_an_override_replaces_the_option_that_a_printed_config_holds(custom):
    files = {"config.yaml": "data: {kind: legendre, order: 3}\nseed: 2"}
    assert custom(files, "data=xor") == compose(["data=xor", "seed=2"])


def test_the_callers_hydra_is_left_as_it_was():
    script = """
import hydra
from omegaconf import OmegaConf
from pipeline.config.compose import compose, expand

compose()
assert not OmegaConf.has_resolver("now")
hydra.initialize(version_base="1.4", job_name="mine")
OmegaConf.register_new_resolver("now", lambda: "my own", replace=True)
compose(["data=xor"])
assert hydra.compose(return_hydra_config=True).hydra.job.name == "mine"
assert (str(hydra.version.getbase()), OmegaConf.create({"a": "${now:}"}).a) == ("1.4", "my own")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('["a,b"]', ("a,b",)),
        ("[ id , 'x, y',it's,o'clock]", ("id", "x, y", "it's", "o'clock")),
        ('[" a", "",b]', (" a", "", "b")),
        ("[]", ()),
    ],
)
def test_quotes_keep_a_comma_in_a_name(text, names):
    assert compose(["data=table", f"data.drop={text}"]).data.drop == names


def test_quotes_keep_a_comma_among_several_studies():
    studies = expand(['data.target="a,b",c', "data.separator=,"])
    targets = [compose(["data=table", *words]).data.target for words in studies]
    assert targets == ["a,b", "c"]


def test_a_file_named_like_a_packaged_one_amends_it(custom):
    files = {"model/mlp.yaml": "batch_size: 7", "validation/kfold.yaml": "kind: kfold\nfolds: 3"}
    expected = compose(["model.batch_size=7", "validation=kfold", "validation.folds=3"])
    assert custom(files, "validation=kfold") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trails: 3", "Did you mean trials"),
        ("trials: [3", "line 1"),
        ("- 3", "key: value"),
        ("model: mpl", "Did you mean 'mlp'"),
        ("defaults: [bsae]", "no config file"),
        ("defaults: [data/sine]", "write `data: sine`"),
        ("defaults: [{site: lab}]", "no folder site/"),
        ("1: 3", "1 is not a setting"),
        ("data:\n  path: x.csv", "Add data=table"),
    ],
)
def test_faults_in_a_custom_file(custom, text, message):
    with pytest.raises(InputError, match=message):
        custom({"config.yaml": text})


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "rows.csv").write_text(
        "x,y\n" + "".join(f"{i / 7},{i * i / 9}\n" for i in range(40))
    )


def test_an_objective_is_named_alike_everywhere(mine, custom):
    typed = compose(["objective=mine.py:g"])
    assert (typed.model.kind, typed.model.named, typed.data.kind) == (
        "function",
        "mine.py:g",
        "none",
    )
    assert custom({"config.yaml": "objective: mine.py:g"}) == typed
    assert compose(values={"objective": "mine.py:g"}) == typed
    assert (
        compose(values={"objective": typed.model.source.function}).model.source
        == typed.model.source
    )
    assert custom({}, "objective=null") == compose()
    with pytest.raises(InputError, match="another model="):
        custom({}, "model=linear")


@pytest.mark.parametrize(
    ("text", "words", "kind"),
    [
        ("data: sine", [], "sine"),
        ("defaults: [{data: xor}]", [], "xor"),
        ("data: {n: 9}", [], "legendre"),
        ("seed: 0", ["data.n=9"], "legendre"),
        ("seed: 0", ["data=iris"], "bundled"),
    ],
)
def test_an_objective_keeps_the_data_that_is_given(mine, custom, text, words, kind):
    assert custom({"config.yaml": text}, "objective=mine.py:g", *words).data.kind == kind


def test_an_objectives_keys_are_its_own(mine):
    words = ["space.depth=-1,deep", "space.lr=0", "space.width=interval(0,1)", "queue=[{lr:0}]"]
    settings = compose(["objective=mine.py:g", *words])
    assert settings.space == {
        "depth": Choice(values=(-1, "deep")),
        "lr": Choice(values=(0,)),
        "width": Interval(low=0, high=1),
    }
    assert repr((settings.space["lr"].values, settings.queue)) == "((0,), ({'lr': 0},))"


def test_conditions_queues_tags_and_notes_are_not_swept():
    words = ["when.a.b=x", "when.a.c=1,'y z'", "when.d.b=[x,y]", "queue=[{lam:1,depth:2},{lam:2}]"]
    words += ["tags.team=a, b", "tags.version=1.10", "note=It's ${long}, [really] = " + "é" * 300]
    assert expand(words) == [words]
    settings = compose(words)
    assert settings.when == {"a": {"b": "x", "c": (1, "y z")}, "d": {"b": ("x", "y")}}
    assert repr(settings.queue) == "({'lam': 1.0, 'depth': 2}, {'lam': 2.0})"
    assert settings.tags == {"team": "a, b", "version": "1.10"}
    assert settings.note == words[-1].removeprefix("note=")
    assert compose(values={"queue": [{"lam": np.float32(2)}]}).queue == ({"lam": 2.0},)


def test_functions_are_swept_between_studies(mine):
    studies = expand(["objective=mine.py:g,mine.py:f", "metric=rmse,mine.py:f"])
    found = [(s.model.named, getattr(s.metric, "named", "rmse")) for s in map(compose, studies)]
    assert found == [(f"mine.py:{name}", m) for name in "gf" for m in ("rmse", "mine.py:f")]


TARGETS = """
model: {_target_: mine.net, _partial_: true, bias: false, batch_size: 8}
regularizer: {_target_: "mine.py:p", power: 1}
data: {_target_: mine.f, slope: 3, n: 20}
loss: {_target_: mine.squared, scale: 2}
metric: {_target_: mine.worst}
"""


def test_the_keys_beside_a_target_are_its_arguments(mine, custom, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    settings = custom({"config.yaml": TARGETS}, "data.slope=5", "data.noise_variance=0")
    assert (settings.model.batch_size, settings.data.n) == (8, 20)
    assert function(settings.model)(2, 1).bias is None
    assert (function(settings.regularizer)(-3), function(settings.loss)(1, 4)) == (3, 18)
    plan = make_plan(settings)
    rows = plan.split.folds[0].train
    assert rows.y == pytest.approx(5 * rows.x[:, 0], rel=1e-5)
    Path("again.yaml").write_text(config_yaml(plan.config))
    assert make_plan(compose(config_name="again.yaml")).identity == plan.identity
    assert make_plan(custom({}, "data.noise_variance=0")).identity != plan.identity
    assert custom({}, "model=linear").model == compose(["model=linear"]).model
    with pytest.raises(InputError, match=r"takes no argument bais\. Did you mean 'bias'"):
        custom({}, "model.bais=true")
    del sys.modules["mine"]


def test_a_target_in_a_groups_file_or_under_objective(mine, custom):
    files = {
        "model/mlp.yaml": "_target_: mine.py:net\nbias: false",
        "objective/deep.yaml": "_target_: mine.py:g\ndepth: 7",
    }
    assert custom(files).model.arguments == {"bias": False}
    assert function(custom(files, "objective=deep").model)() == 7
    assert function(custom(files, "objective=mine.py:g", "objective.depth=2").model)() == 2


def test_a_multirun_over_seeds_ends_with_means_and_deviations(occam):
    words = "sweep", "-m", "model=legendre", "space.order=6", "space.lam=0.001,0.1,10", "workers=1"
    words += "sampler=grid", "data.n=20", "seed=0,1", "data.noise_variance=0.1,2"
    result = occam(*words)
    for summary, noise in zip(result["over_seeds"], (0.1, 2), strict=True):
        own = [s for s in result["studies"] if s["settings"]["data.noise_variance"] == noise]
        assert summary["settings"] == {"data.noise_variance": str(noise)}
        for key, values in {
            "E_val": [study["best"]["E_val"] for study in own],
            "delivered_E_out": [study["final"]["E_out"] for study in own],
            "log10_lam": np.log10([study["lam"]["best"] for study in own]),
        }.items():
            expected = np.mean(values), np.std(values, ddof=1)
            assert (summary["mean"][key], summary["sd"][key]) == pytest.approx(expected)
    last = occam.run(*words)[1].splitlines()[-1]
    assert last.split()[:2] == ["2", "2"]
    assert f"{summary['mean']['E_val']:.4g} ± " in last


def test_listings_take_objectives_metrics_tags_and_notes():
    best = {"params": {"rate": 0.5}, "E_val": -3.0}
    study = {"study": "s", "best": best, "settings": {"model.source": "0123456789"}}
    study["code"] = {"objective": "a.py:f"}
    study |= dict.fromkeys(("final", "metric", "lam", "lam_range", "widen", "front"))
    text = comparison_text({"studies": [study], "same_data": True})
    assert text.split() == [
        "study",
        "objective",
        "best",
        "rate",
        "winner's",
        "E_val",
        "s",
        "a.py:f",
        "(012345)",
        "0.5",
        "-3",
    ]
    row = {"study": "s", "swept": "2027-01-02T03:04", "figures": {"delivered auc_out": 0.9}}
    row |= {"tags": {"team": "x"}, "note": "two\nlines\x1b"}
    assert studies_text([row], Path()).endswith(
        "delivered auc_out 0.9  2027-01-02 03:04  team=x  two lines"
    )


def test_the_id_of_a_trials_run_reproduces_that_trial(occam, mine):
    words = "objective=mine.py:g", "workers=1"
    occam("sweep", *words, "space.depth=1,2,3", "sampler=grid", "name=s")
    client = occam.client()
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    (worst,) = (run.info.run_id for run in runs if run.data.params.get("depth") == "3")
    result = occam("reproduce", worst, *words)
    assert (result["reproduced"], result["recorded"]["params"]) == (True, {"depth": 3})
    assert "objective=mine.py:g" in occam.run("reproduce", worst)[2]
