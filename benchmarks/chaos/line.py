"""A TCP relay whose open connections can be made to go silent, while new ones work.

It is a process of its own, so that a busy caller does not slow what passes through it.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Line:
    """`url` is the given one, by way of the relay."""

    def __init__(self, url):
        self._direct = url

    def __enter__(self):
        port = urlsplit(self._direct).port
        self._relay = subprocess.Popen(
            [sys.executable, "-I", __file__, str(port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url = self._direct.replace(f":{port}", f":{self._relay.stdout.readline().strip()}")
        return self

    def __exit__(self, *_):
        self._relay.communicate()

    def silence(self, *, new_ones_too=False):
        print("all" if new_ones_too else "open", file=self._relay.stdin, flush=True)
        self._relay.stdout.readline()


def relay(port):
    listener, state = socket.create_server(("127.0.0.1", 0)), {"era": 0, "all": False}
    silent = []  # kept, so that neither end sees them close

    def pump(source, sink, era):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if era == state["era"]:
                    sink.sendall(data)
        if era != state["era"]:
            silent.append(sink)
            return
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        while True:
            near = listener.accept()[0]
            if state["all"]:
                silent.append(near)
                continue
            far = socket.create_connection(("127.0.0.1", port))
            for ends in ((near, far), (far, near)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pump, args=(*ends, state["era"]), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    for order in sys.stdin:
        state.update(era=state["era"] + 1, all=order.strip() == "all")
        print(flush=True)


if __name__ == "__main__":
    relay(int(sys.argv[1]))
