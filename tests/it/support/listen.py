"""Runs a command below a seccomp listener that holds no call, as some containers do."""

import ctypes
import platform
import struct
import subprocess
import sys

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8

libc = ctypes.CDLL(None)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
program = struct.pack("HP", 1, ctypes.addressof(allow_all))
assert libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program) >= 0
sys.exit(subprocess.call(sys.argv[1:]))
