"""An LHC-MR study as a page, and in a folder."""

import os
from pathlib import Path

from mrjax.analysis.lhc_study import STEPS, LhcStudy
from mrjax.report.saving import OUTPUTS, write_outputs

LHC_OUTPUTS = (*OUTPUTS, "parameters.csv", "optima.csv")


def save_lhc_study(study: LhcStudy, folder: str | os.PathLike[str]) -> Path:
    """Write the files of `save_study`, and the tables of the parameters and of the optima."""
    from mrjax.report.page import templates  # keeps jinja2 out of `import mrjax`

    parameters, optima = study.fit.parameter_table(), study.fit.optima()
    record = study.record | {"results": study.results.to_dict("records")}
    tables = {"parameters": parameters.to_dict("records"), "optima": optima.to_dict("records")}
    page = templates().get_template("lhc.html").render(record, steps=STEPS, **tables)
    contents = (study.results, study.variants, page, record, parameters, optima)
    return write_outputs(dict(zip(LHC_OUTPUTS, contents, strict=True)), folder, study.files)
