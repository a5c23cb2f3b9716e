"""The service that every tool is timed against. It costs little, so that the tools' own time shows.

POST /<milliseconds>[/<slow milliseconds>] answers after that wait; one order in a hundred takes the slow one.
"""

import asyncio
import json
import re

INTENTS = {"Where": "where_is_order", "Cancel": "cancel", "Return": "return"}


def extract(message: str) -> dict[str, str | None]:
    order = re.search(r"order (\d{4})", message)
    return {"intent": INTENTS.get(message.split()[0], "other"), "order_id": order and order[1]}


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, found, body = self.buffer.partition(b"\r\n\r\n")
        if not found or len(body) < int(re.search(rb"(?i)content-length: *(\d+)", head)[1]):
            return
        self.buffer = b""
        message = json.loads(body)["message"]
        waits = [int(each) / 1000 for each in head.split()[1].split(b"/")[1:]]
        wait = waits[-1] if message.endswith("00)") else waits[0]
        content = json.dumps({"result": extract(message)}).encode()
        reply = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (
            len(content),
            content,
        )
        if wait:
            asyncio.get_running_loop().call_later(wait, self.transport.write, reply)
        else:
            self.transport.write(reply)


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
