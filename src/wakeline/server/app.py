"""The routes under /api. Each needs the token."""

import asyncio
import secrets
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from wakeline.api.store import Store
from wakeline.connectors.posts import MAX_BATCH_BYTES, NotRunning, Overloaded, Posts
from wakeline.errors import InputError, WakelineError

_STATUS_CODES = {InputError: 400, Overloaded: 429, NotRunning: 503}


def make_app(store: Store, token: str, intakes: Mapping[str, Posts]) -> ASGIApp:
    app = FastAPI(title="Wakeline", openapi_url=None)

    @app.exception_handler(WakelineError)
    async def explain(_: Request, error: WakelineError) -> JSONResponse:
        codes = (code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))
        return _refusal(next(codes, 500), str(error))

    @app.exception_handler(ClientDisconnect)
    async def forget(*_: object) -> JSONResponse:
        return _refusal(400, "The batch was cut short; send it again.")

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        return store.status()

    async def ingest(request: Request) -> JSONResponse:
        pipeline = request.path_params["pipeline"]
        if pipeline not in intakes:
            return _refusal(404, f"No {pipeline} pipeline runs here; start one with --serve.")
        if request.headers.get("content-encoding", "identity") != "identity":
            return _refusal(415, "A batch cannot be compressed; send it as it is.")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BATCH_BYTES:
                return _refusal(413, f"A batch may hold {MAX_BATCH_BYTES >> 20} MiB; split it.")
        answer = await asyncio.wrap_future(intakes[pipeline].submit(bytes(body)))
        return JSONResponse(answer, 200 if answer["accepted"] else 422)

    # A plain route, as FastAPI's own would double the cost of a request that needs none of it.
    app.add_route("/api/ingest/{pipeline}", ingest, ["POST"])
    return _guarded(app, token)


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":  # so that the printed link works in a browser
            given = request.query_params.get("token", "") if request.method == "GET" else ""
        if secrets.compare_digest(given.strip().encode(), token.encode()):
            await app(scope, receive, send)
        else:
            refusal = _refusal(
                401, "The token is missing or wrong; send Authorization: Bearer TOKEN."
            )
            await refusal(scope, receive, send)

    return guard


def _refusal(code: int, sentence: str) -> JSONResponse:
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": "1"},
        503: {"Retry-After": "1"},
    }
    return JSONResponse({"error": sentence}, code, headers.get(code))
