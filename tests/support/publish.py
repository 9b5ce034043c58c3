"""Publishes with nats-py, as plainly as a client can: publish.py URL (SUBJECT BODY)..."""

import asyncio
import sys

import nats


async def main(url: str, words: list[str]) -> None:
    client = await nats.connect(url)
    for subject, body in zip(words[::2], words[1::2]):
        await client.publish(subject, body.encode())
    await client.drain()


asyncio.run(main(sys.argv[1], sys.argv[2:]))
