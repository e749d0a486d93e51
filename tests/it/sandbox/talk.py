"""Uses the usual ways in which a program's processes talk to each other."""

import multiprocessing
import os
import pty
import socket
from multiprocessing import shared_memory

left, right = socket.socketpair()
reader, writer = os.pipe()
socket.send_fds(left, [b"passed"], [writer])
message, (received,), _, _ = socket.recv_fds(right, 16, 1)
os.write(received, message)
print(os.read(reader, 16))

for address in ["own.sock", f"\0own-{os.getpid()}"]:
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    client = socket.socket(socket.AF_UNIX)
    client.connect(address)
    client.sendmsg([b"str", b"eam"])
    print(server.accept()[0].recv(16))
os.remove("own.sock")

for family, address in [(socket.AF_UNIX, "own.sock"), (socket.AF_INET, ("127.0.0.1", 0))]:
    server = socket.socket(family, socket.SOCK_DGRAM)
    server.bind(address)
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"datagram", server.getsockname())
    print(server.recv(16))
os.remove("own.sock")

memory = shared_memory.SharedMemory(create=True, size=16)
memory.buf[0] = 7
again = shared_memory.SharedMemory(memory.name)
print(again.buf[0])
memory.unlink()

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))

child, terminal = pty.fork()
if child == 0:
    os.execvp("sh", ["sh", "-c", "printf pty > /dev/tty"])
print(os.read(terminal, 16))
