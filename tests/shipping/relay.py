"""`relay.py HOST:PORT=HOST:PORT...` passes each connection from the first address on to the second."""

import asyncio
import sys
from contextlib import suppress


async def _pour(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()


async def listen(here, there):
    async def connect(reader, writer):
        try:
            far_reader, far_writer = await asyncio.open_connection(*there)
        except OSError:
            writer.close()
        else:
            await asyncio.gather(_pour(reader, far_writer), _pour(far_reader, writer))

    return await asyncio.start_server(connect, *here)


async def _main():
    servers = [await listen(*(end.split(":") for end in pair.split("="))) for pair in sys.argv[1:]]
    await servers[0].serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
