"""As much of Event Hubs' AMQP as the real producer client needs. It borrows that client's private codec."""

import contextlib
import socket
import socketserver
import struct
import threading

from azure.eventhub._pyamqp import performatives as frames
from azure.eventhub._pyamqp._decode import decode_frame, decode_payload
from azure.eventhub._pyamqp._encode import encode_frame, encode_payload
from azure.eventhub._pyamqp.endpoints import Source, Target
from azure.eventhub._pyamqp.error import AMQPError
from azure.eventhub._pyamqp.message import Message, Properties
from azure.eventhub._pyamqp.outcomes import Accepted, Rejected

from tests.support.command import block, hcl

_SASL, _AMQP = b"AMQP\x03\x01\x00\x00", b"AMQP\x00\x01\x00\x00"
_WINDOW = 2**30
_HUB = {
    "name": "events",
    "created_at": 0,
    "partition_ids": ["0"],
}


def _frame(kind, *values, **named):
    """With every field, since the client reads them by position."""
    return kind(**dict.fromkeys(kind._fields) | dict(zip(kind._fields, values, strict=False)) | named)


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.request)
        self._channel = b"\0\0"
        self._links, self._payload, self._replies = {}, b"", 0
        while not self.server.down and len(header := self.rfile.read(8)) == 8:
            if header in (_SASL, _AMQP):
                self.wfile.write(header)
                if header == _SASL:
                    self._send(_frame(frames.SASLMechanism, ["ANONYMOUS"]), b"\x01")
            elif body := self.rfile.read(struct.unpack(">I", header[:4])[0] - 8):
                self._channel = header[6:]
                self._answer(*decode_frame(memoryview(body)))

    def _send(self, frame, frame_type=b"\x00"):
        header, body = encode_frame(frame, frame_type)
        self.wfile.write(header + self._channel + body)

    def _answer(self, code, fields):
        match code:
            case frames.SASLInit._code:
                self._send(_frame(frames.SASLOutcome, 0), b"\x01")
            case frames.OpenFrame._code:
                self._send(_frame(frames.OpenFrame, "fake", max_frame_size=65536, channel_max=10))
            case frames.BeginFrame._code:
                self._send(_frame(frames.BeginFrame, int.from_bytes(self._channel), 0, _WINDOW, _WINDOW, 255))
            case frames.AttachFrame._code:
                self._attach(fields[0].decode(), fields[1], fields[2], fields[5][0].decode(), fields[6][0].decode())
            case frames.TransferFrame._code:
                self._payload += fields[-1]
                if not fields[5]:  # no more follows
                    payload, self._payload = self._payload, b""
                    self._receive(self._links[fields[0]][0], payload, fields[1])
            case frames.DetachFrame._code if self._links.pop(fields[0], None):
                self._send(_frame(frames.DetachFrame, fields[0], True))
            case frames.EndFrame._code:
                self._send(_frame(frames.EndFrame))
            case frames.CloseFrame._code:
                self._send(_frame(frames.CloseFrame))

    def _attach(self, name, handle, client_receives, source, target):
        ends = {"source": Source(address=source), "target": Target(address=target)}
        limit = self.server.max_message_size
        self._send(
            _frame(
                frames.AttachFrame,
                name,
                handle,
                not client_receives,
                **ends,
                initial_delivery_count=0,
                max_message_size=limit,
            )
        )
        if client_receives:
            self._links[handle] = (source, True)
        elif target.startswith("$") or target.endswith("/events"):
            self._links[handle] = (target, False)
            self._send(_frame(frames.FlowFrame, 0, _WINDOW, 0, _WINDOW, handle, 0, _WINDOW))
        else:
            self._send(_frame(frames.DetachFrame, handle, True, AMQPError(b"amqp:not-found", "No such entity")))

    def _receive(self, address, payload, delivery):
        message = decode_payload(memoryview(payload))
        key = (message.message_annotations or {}).get(b"x-opt-partition-key")
        refusal = None
        if not address.startswith("$"):
            bodies = [b"".join(decode_payload(memoryview(event)).data) for event in message.data]
            too_large = len(payload) > self.server.max_message_size and "amqp:link:message-size-exceeded"
            if not (refusal := too_large or self.server.refusal(key, bodies)):
                self.server.sends.append((key, bodies))
        state = Rejected(AMQPError(refusal.encode(), "as the test asks")) if refusal else Accepted()
        self._send(_frame(frames.DispositionFrame, True, delivery, delivery, True, state))
        if address.startswith("$"):
            self._reply(address, message)

    def _reply(self, address, request):
        if address == "$cbs":
            status = 202 if b"skn=bridge" in request.value else 401
        else:
            status = 200 if request.application_properties[b"name"] == b"events" else 404
        properties = Properties(correlation_id=request.properties[0])
        reply = Message(properties=properties, application_properties={"status-code": status}, value=_HUB)
        handle = next(handle for handle, link in self._links.items() if link == (address, True))
        self._replies += 1
        payload = encode_payload(bytearray(), reply)
        self._send(_frame(frames.TransferFrame, handle, self._replies, b"tag", 0, True, False, payload=payload))


class FakeEventHub(socketserver.ThreadingTCPServer):
    """One hub, "events". `refusal(key, bodies)` may return the AMQP condition with which to reject a send."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.sends, self.connections = [], []
        self.down = False
        self.max_message_size = 1024 * 1024
        self.refusal = lambda key, bodies: None

    def environment(self, key_name="bridge"):
        endpoint = f"Endpoint=sb://127.0.0.1:{self.server_address[1]};UseDevelopmentEmulator=true"
        return {"EVENTHUB_CONNECTION_STRING": f"{endpoint};SharedAccessKeyName={key_name};SharedAccessKey=s3cret-key"}

    def target(self, role="target", **options):
        return block(role, "eventhub", hcl(**{"namespace": "unused", "name": "events"} | options))

    def received(self):
        return [body for _, bodies in self.sends.copy() for body in bodies]

    @contextlib.contextmanager
    def outage(self):
        self.down = True
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        yield
        self.down = False

    def handle_error(self, *_):
        pass  # clients hang up

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
