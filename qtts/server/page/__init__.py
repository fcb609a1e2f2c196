"""The page at `/`: three files, served as they are."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_TYPES = {"index.html": "text/html", "page.js": "text/javascript", "page.css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


async def _file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name not in _TYPES:
        raise HTTPException(404)
    return Response(Path(__file__).with_name(name).read_bytes(), media_type=_TYPES[name], headers=_HEADERS)


ROUTES = [Route("/", _file), Route("/page/{name}", _file)]
