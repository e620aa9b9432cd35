"""Joins git to the tunnel at the socket in argv[1], asking for the service in argv[2]."""

import contextlib
import os
import socket
import sys
import threading


def send(tunnel: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while chunk := os.read(0, 65536):
            tunnel.sendall(chunk)
        tunnel.shutdown(socket.SHUT_WR)


def main() -> None:
    folder, name = os.path.split(sys.argv[1])
    os.chdir(folder)  # A socket's path may be only about a hundred bytes long.
    with socket.socket(socket.AF_UNIX) as tunnel:
        tunnel.connect(name)
        tunnel.sendall(sys.argv[2].encode() + b"\n")
        threading.Thread(target=send, args=[tunnel], daemon=True).start()
        while chunk := tunnel.recv(65536):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
