"""Writes a page and the files beside it, and replaces only what an earlier report wrote."""

import base64
import mimetypes
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import jinja2

from edgedetect_lab.report.tables import for_people
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import outputs
from edgedetect_shared.system.durable import write_durably

PAGE_FILE = "report.html"
# A larger file is linked from the page, and not carried in it.
MAX_EMBEDDED_BYTES = 2 << 20
# The CSV files have every client.
MAX_SHOWN_ROWS = 200


def page_path(output: Path) -> Path:
    return output if output.suffix.lower() in (".html", ".htm") else output / PAGE_FILE


def write_page(output: Path, template: str, files: Mapping[str, bytes], **context: object) -> Path:
    """`output` is a folder for the page and the files, or the page's own name. Returns the page."""
    page = page_path(output)
    folder = output.with_name(f"{output.stem}-tables") if page == output else output
    folder.mkdir(parents=True, exist_ok=True)
    outputs.REPORT.check(page)
    earlier, links = _earlier_files(page, folder), {}
    for path in (folder / name for name in files):
        if path.exists() and path not in earlier:
            raise UserError(
                f"The report would replace {path}, which no earlier report wrote. "
                "Name another place with -o, or move that file first."
            )
    # An earlier report's tables would pass for this one's.
    for path in earlier:
        path.unlink()
    for name, content in files.items():
        write_durably(folder / name, content)
        links[name] = _link(page, folder / name)
    write_durably(page, _render(template, links=links, linked=[], **context).encode())
    return page


def _link(page: Path, file: Path) -> str:
    if file.stat().st_size > MAX_EMBEDDED_BYTES:
        return quote(str(file.relative_to(page.parent)))
    content = base64.b64encode(file.read_bytes()).decode()
    return f"data:{mimetypes.types_map[file.suffix]};base64,{content}"


def _earlier_files(page: Path, folder: Path) -> set[Path]:
    """The files that are still as the report in `page` wrote them."""
    text = page.read_text(errors="replace") if page.is_file() else ""
    links = re.findall(r'<a download="([a-z-]+\.(?:csv|svg|pdf))" href="([^"]*)"', text)
    paths = ((folder / name, link) for name, link in links)
    return {path for path, link in paths if path.is_file() and _link(page, path) == link}


def _render(template: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["in_row"] = lambda name, row: row[name]
    shared = {"release": version("edgedetect"), "show": for_people, "max_rows": MAX_SHOWN_ROWS}
    return environment.get_template(template).render(shared | context)
