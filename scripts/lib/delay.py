"""Passes TCP connections on, as over a long line.

Usage: delay.py HOST PORT MILLISECONDS
It listens on HOST, prints its port, and adds that round trip to each connection to HOST:PORT.
"""

import asyncio
import contextlib
import sys
import time

HOST, PORT, DELAY = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) / 2000
BUFFER = 1 << 20


async def one_way(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    line: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def take() -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(BUFFER):
                line.put_nowait((time.monotonic() + DELAY, data))
        line.put_nowait((time.monotonic() + DELAY, b""))

    taking = asyncio.create_task(take())
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while True:
            due, data = await line.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                break
            writer.write(data)
            await writer.drain()
    taking.cancel()


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    far_reader, far_writer = await asyncio.open_connection(HOST, PORT, limit=BUFFER)
    await asyncio.gather(one_way(reader, far_writer), one_way(far_reader, writer))


async def main() -> None:
    server = await asyncio.start_server(carry, HOST, 0, limit=BUFFER)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
