"""What the status page and the page of `dev` have in common: their shared files, and the headers that confine them."""

from pathlib import Path

from aiohttp import web

PAGE_FOLDER = Path(__file__).with_name("page")
SHARED_FILES = {name: PAGE_FOLDER / name for name in ("base.css", "dom.js")}
PAGE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def file_response(path: Path) -> web.Response:
    return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8", headers=PAGE_HEADERS)
