"""The least that an aiohttp server can do for a POST. Its argument is the port."""

import asyncio
import sys

from aiohttp import web


async def answer(request: web.BaseRequest) -> web.Response:
    await request.read()
    return web.Response(text="ok")


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(
        web.Server(answer, access_log=None), "127.0.0.1", int(sys.argv[1])
    )
    print("Listening", file=sys.stderr, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
