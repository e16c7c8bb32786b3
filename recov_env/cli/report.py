"""`recov report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recov_env._util import tracking
from recov_env.cli import options


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Stored runs, or folders of them.")
    ],
    out: Annotated[
        Path, Option(metavar="FILE", help="The page. Figures and exports go in a folder beside it.")
    ] = Path("report.html"),
    wandb: options.Wandb = False,
    json: options.JsonFlag = False,
) -> None:
    """Write one self-contained HTML report on stored runs."""
    from recov_env.cli import display
    from recov_env.reporting.report_data import gather
    from recov_env.reporting.writing import write_report

    tracking.check_wandb(wandb)
    if out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--out must name an .html file, not {str(out)!r}")
    findings = gather(folders)
    files = write_report(findings, out, wandb)
    if json:
        display.print_json(findings.to_dict())
    else:
        print(f"Report: {out}\nFigures, CSV and JSON: {files}")
