"""Signals four processes while their `mkdir` is held, and prints the errno of each."""

import os
import signal
import time
from pathlib import Path


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start_mkdir(name):
    """Returns once the child sleeps in its call."""
    child = os.fork()
    if child == 0:
        try:
            os.mkdir(name)
        except OSError as error:
            os._exit(error.errno)
        os._exit(0)
    # A call that was received before it began to wait sleeps as D, which only a kill ends.
    wait_for(lambda: is_asleep(Path(f"/proc/{child}"), "SD"))
    return child


def is_asleep(task, states="S"):
    try:
        return (task / "stat").read_text().rsplit(") ", 1)[1][0] in states
    except (FileNotFoundError, ProcessLookupError):
        # A thread of the supervisor can end between the listing and this look.
        return False


signal.signal(signal.SIGUSR1, lambda *_: None)
progress = os.open("progress", os.O_WRONLY)
os.write(progress, b"ready\n")
wait_for(Path("go").exists)
children = [start_mkdir(f"folder-{number}") for number in range(4)]
# Once every thread of the supervisor sleeps, it has received all that it is going to.
wait_for(lambda: all(map(is_asleep, Path("/proc/1/task").iterdir())))
for child in children:
    os.kill(child, signal.SIGUSR1)
os.write(progress, b"signalled\n")
print([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children])
