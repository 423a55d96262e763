"""Writing the selection run: the config, provenance, the answer, the model and the report."""

import json
from collections.abc import Mapping
from pathlib import Path

from pipeline.selection.answer import to_json
from pipeline.settings.as_yaml import config_yaml
from pipeline.study.browse import show_result
from pipeline.study.conclude import Conclusion
from pipeline.study.plan import Plan
from pipeline.study.report import write_report
from pipeline.study.standalone import write_model
from pipeline.tracking import view
from pipeline.tracking.selection import selection_metrics
from pipeline.tracking.write import Writer


def write_files(
    plan: Plan, conclusion: Conclusion, made_by: Mapping[str, str], files: Path
) -> None:
    """The selection run's artifacts. They need no MLflow, which may still be catching up."""
    if conclusion.model:
        write_model(conclusion.model, files / "model")
    (files / "config.yaml").write_text(config_yaml(plan.config), "utf-8")
    (files / "answer.json").write_text(json.dumps(to_json(conclusion.answer), indent=1))
    write_report(plan, conclusion, made_by, files)


def publish(
    plan: Plan,
    conclusion: Conclusion,
    made_by: Mapping[str, str],
    files: Path,
    writer: Writer,
    seconds: Mapping[str, float],
) -> None:
    metrics = selection_metrics(conclusion.best, conclusion.evidence, conclusion.answer)
    writer.selection(
        winner=conclusion.answer.best.trial,
        path=conclusion.lam_path,
        trials=len(conclusion.fits),
        config=plan.config,
        metrics=metrics | {f"seconds/{key}": s for key, s in seconds.items()},
        fingerprint=plan.dataset.fingerprint,
        provenance=made_by,
        files=files,
        target=conclusion.answer.target,
    )
    view.save_views(writer.record, plan.swept, [*conclusion.fits, *conclusion.lam_path])
    show_result(writer.record, conclusion.answer, plan.store)
