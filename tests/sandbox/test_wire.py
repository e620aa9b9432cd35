import asyncio
from itertools import cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.sandbox.guest.wire import CHUNK, DATA, HEADER, OPEN, WINDOW, Link, ProtocolError

payloads = st.tuples(st.binary(max_size=20), st.sampled_from([1, 1, 7, CHUNK // 4, WINDOW // 4]))


def linked(accept, cuts):
    """A host and a guest, with the stream between them cut into pieces of those sizes."""
    sizes = cycle(cuts)

    def deliver(link, data):
        for _ in range(20):
            size = next(sizes)
            link.feed(data[:size])
            data = data[size:]
        link.feed(data)

    host = Link(lambda data: deliver(guest, data), accept, host=True)
    guest = Link(lambda data: deliver(host, data), accept, host=False)
    return host, guest


@given(st.lists(st.lists(payloads, max_size=3), min_size=1, max_size=4), st.lists(st.integers(1, 40), min_size=1))
async def test_every_channel_gets_its_own_bytes_however_the_stream_is_cut(conversations, cuts):
    async def echo(channel):
        while data := await channel.read():
            await channel.write(data)
        await channel.close()

    async def talk(link, blocks):
        channel = link.open()
        sending = asyncio.gather(*(channel.write_block(block) for block in blocks))
        assert [await channel.read_block() for _ in blocks] == blocks
        await sending
        await channel.write_eof()
        assert await channel.read() == b""

    echoes = []
    ends = linked(lambda channel: echoes.append(asyncio.ensure_future(echo(channel))), cuts)
    talks = [[data * times for data, times in blocks] for blocks in conversations]
    await asyncio.gather(*map(talk, cycle(ends), talks))
    await asyncio.gather(*echoes)
    assert [link.channels for link in ends] == [{}, {}]


async def test_a_writer_stops_at_the_window():
    sent = bytearray()
    channel = Link(sent.extend, print, host=True).open()
    writing = asyncio.ensure_future(channel.write(bytes(10 * WINDOW)))
    for _ in range(10):
        await asyncio.sleep(0)
    assert WINDOW < len(sent) < WINDOW + 100 and not writing.done()
    writing.cancel()


@pytest.mark.parametrize(
    "stream",
    [
        b"plain text, not a frame",
        HEADER.pack(DATA, 2, 2**31),
        HEADER.pack(OPEN, 2, 0) * 2,
        HEADER.pack(OPEN, 2, 0) + (HEADER.pack(DATA, 2, CHUNK) + bytes(CHUNK)) * 5,
    ],
    ids=["text", "huge frame", "opened twice", "past the window"],
)
async def test_a_guest_that_breaks_the_rules_is_refused(stream):
    with pytest.raises(ProtocolError):
        Link(print, print, host=True).feed(stream)
