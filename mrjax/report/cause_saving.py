"""A CAUSE study as a page, and in a folder."""

import os
from functools import partial
from pathlib import Path
from typing import get_args

from mrjax.analysis.cause_study import CauseStudy
from mrjax.report.cause_plots import ModelName, Parameter, cause_posterior, cause_scatter
from mrjax.report.saving import OUTPUTS, write_outputs


def save_cause_study(study: CauseStudy, folder: str | os.PathLike[str]) -> Path:
    """Write the files of `save_study`; run.json also holds the posteriors and the mixture."""
    record = study.record | {"results": study.results.to_dict("records")}
    contents = (study.results, study.variants, _render(study), record)
    return write_outputs(dict(zip(OUTPUTS, contents, strict=True)), folder, study.files)


def _render(study: CauseStudy) -> str:
    from mrjax.report.figures import as_image  # keeps matplotlib and jinja2 out of `import mrjax`
    from mrjax.report.page import templates

    names = {role: trait["name"] for role, trait in study.record["traits"].items()}
    images = [
        as_image(
            f"The {model} model",
            "Each instrument, coded for the allele that raises the exposure.",
            partial(cause_scatter, study.data, study.fit, model, **names),
        )
        for model in get_args(ModelName)
    ]
    images += [
        as_image("Posterior", "Its central 99.8%.", partial(cause_posterior, study.fit, name), 3)
        for name in get_args(Parameter)
    ]
    page = templates().get_template("cause.html")
    return page.render(study.record, result=study.results.iloc[0].to_dict(), images=images)
