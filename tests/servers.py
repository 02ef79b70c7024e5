"""A server in this process, and rows as it takes them."""

import asyncio
import json

import httpx

from widedeep.serving.app import Server


def records(rows):
    return json.loads(rows.to_json(orient="records", date_format="iso"))


class Client(httpx.Client):
    """Of an app in this process."""

    def send(self, request, **options):
        async def answer():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app)) as client:
                return await client.send(request)

        return asyncio.run(answer())


def serving(model, folder, **options):
    model.save(folder / "model")
    client = Client(base_url="http://test")
    client.app = Server(folder / "model", **options).app()
    return client
