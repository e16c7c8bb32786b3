"""Writes the page, and beside it the figures and the exports.

A hidden list has the name and digest of each file that we wrote, so one that the user has added or
edited is never taken for ours.
"""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path

import jinja2

from recov_env import __version__
from recov_env._util import tracking
from recov_env._util.errors import printable
from recov_env._util.files import file_digest, json_bytes, read_text, write_bytes
from recov_env.reporting import entries, figures, tables
from recov_env.reporting.entries import Row
from recov_env.reporting.report_data import ReportData
from recov_env.studies.law import cells

_RESULTS = "results.json"

_LIST = ".written"


def replace_exports(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes these files, and removes those of an earlier report that the user has left alone."""
    earlier = _ours(folder)
    new = {_entry(name, hashlib.sha256(data).hexdigest()) for name, data in files.items()}
    _write_list(folder, new | set(earlier.values()))  # first, in case we are stopped halfway
    for path in earlier:
        if path.name not in files:
            path.unlink()
    for name, data in files.items():
        write_bytes(folder / name, data)
    _write_list(folder, new)


def _ours(folder: Path) -> dict[Path, str]:
    """Each file that is as we wrote it, with its entry in the list."""
    listed = set(read_text(folder / _LIST).splitlines()) if (folder / _LIST).is_file() else set()
    names = {entry.partition("  ")[2] for entry in listed}
    paths = [path for path in folder.glob("*") if path.is_file() and path.name in names]
    entries = {path: _entry(path.name, file_digest(path)) for path in paths}
    return {path: entry for path, entry in entries.items() if entry in listed}


def _entry(name: str, digest: str) -> str:
    return f"{digest}  {name}"


def _write_list(folder: Path, entries: set[str]) -> None:
    write_bytes(folder / _LIST, "".join(f"{entry}\n" for entry in sorted(entries)).encode())


def write_report(findings: ReportData, out: Path, wandb: bool = False) -> Path:
    """Writes the page, and gives the folder of its figures and exports."""
    pictures, flat = figures.draw(findings), tables.tables(findings)
    page = _page(findings, pictures).encode(errors="replace")
    files = {_RESULTS: json_bytes(findings.to_dict())}
    files |= {picture.name: picture.png for picture in pictures.all()}
    files |= {f"{name}.csv": tables.csv_bytes(rows) for name, rows in flat.items()}
    folder = out.with_name(f"{out.stem}-files")
    replace_exports(folder, files)
    write_bytes(out, page)
    if wandb:
        _log(folder, pictures, flat)
    return folder


def _page(findings: ReportData, pictures: figures.Pictures) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["printable"] = printable  # a name must not turn the text after it around
    transcripts = [(entry.name, each) for entry in findings.entries for each in entry.transcripts]
    return templates.get_template("page.html").render(
        findings=findings,
        pictures=pictures,
        transcripts=sorted(transcripts, key=lambda pair: -pair[1].regret),
        incidents=entries,
        law=cells,
        version=__version__,
    )


def _log(folder: Path, pictures: figures.Pictures, flat: dict[str, list[Row]]) -> None:
    import wandb

    with tracking.wandb_run(True, "report", {}, folder) as run:
        logged: dict[str, object] = {}
        for name, rows in flat.items():
            columns = tables.columns_of(rows)
            data = [[row.get(column) for column in columns] for row in rows]
            logged[f"tables/{name}"] = wandb.Table(list(columns), data, allow_mixed_types=True)
        for picture in pictures.all():
            logged[f"figures/{Path(picture.name).stem}"] = wandb.Image(str(folder / picture.name))
        run.log(logged)
