"""A relay before a server on loopback, which counts what passes and can make the server seem far away."""

import asyncio
import contextlib
import multiprocessing
import re
import types

from tests.cluster.daemon import HOST, free_port

# A cluster whose DataNode has this host name reaches it through a relay, for clients that are given THROUGH_RELAY.
DATANODE_HOST = "127.0.0.2"
THROUGH_RELAY = {"config": {"dfs.client.use.datanode.hostname": True}}

_REQUEST = re.compile(rb"\x00\x1c\x51|^GET ")  # a DataNode's READ_BLOCK, or HTTP's


def before_datanode(cluster, **slowness):
    port = cluster.datanodes[0].port
    return running_relay(DATANODE_HOST, port, port, **slowness)


@contextlib.contextmanager
def before_s3(server):
    """Its `.options` are the storage_options that lead through it."""
    with running_relay(HOST, port := free_port(), server.daemon.port) as relay:
        relay.options = server.options | {"endpoint_url": f"http://{HOST}:{port}"}
        yield relay


@contextlib.contextmanager
def running_relay(host, port, server_port, delay=0.0, at_once=1000):
    """`.take()` gives the bytes sent back and the read requests since it was last called.

    Each request waits for its turn among `at_once`, and then for `delay` seconds. A turn ends with the client's next
    message, which in HDFS is its receipt.
    """
    context = multiprocessing.get_context("spawn")
    counts, ready = context.RawArray("q", 2), context.Event()
    process = context.Process(
        target=_run, args=(host, port, server_port, delay, at_once, counts, ready), daemon=True
    )
    process.start()
    last = [0, 0]

    def take():
        before, last[:] = list(last), counts[:]
        return last[0] - before[0], last[1] - before[1]

    try:
        assert ready.wait(60)
        yield types.SimpleNamespace(take=take)
    finally:
        process.kill()
        process.join()


def _run(host, port, server_port, delay, at_once, counts, ready):
    turns, tasks = asyncio.Semaphore(at_once), set()

    async def carry_requests(client, server):
        has_turn = False
        with contextlib.suppress(OSError):
            while data := await client.read(1 << 20):
                if has_turn:
                    turns.release()
                if has_turn := bool(_REQUEST.search(data[:16])):
                    counts[1] += 1
                    await turns.acquire()
                    await asyncio.sleep(delay)
                server.write(data)
            server.write_eof()  # a writer to HDFS still waits for its receipt
        if has_turn:
            turns.release()

    async def carry_replies(server, client):
        with contextlib.closing(client), contextlib.suppress(ConnectionError):
            while data := await server.read(1 << 20):
                counts[0] += len(data)
                client.write(data)
                await client.drain()

    async def connect(reader, writer):
        tasks.add(
            task := asyncio.current_task()
        )  # asyncio would let one be collected that waits for the server
        task.add_done_callback(tasks.discard)
        far_reader, far_writer = await asyncio.open_connection(HOST, server_port, limit=1 << 20)
        with contextlib.closing(far_writer):
            await asyncio.gather(carry_requests(reader, far_writer), carry_replies(far_reader, writer))

    async def serve():
        server = await asyncio.start_server(connect, host, port)
        ready.set()
        await server.serve_forever()

    asyncio.run(serve())
