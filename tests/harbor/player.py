"""The scripted model for a job. It tells the trials apart by their instructions."""

import json
import re
import socket

from model import Model
from task import Task
from wires import Answer, Json, Wire

DONE = "All done."


class Player(Model):
    def __init__(self, tasks: list[Task]) -> None:
        """For any task but these, it ends the turn at once."""
        super().__init__()
        self.heard = []
        self.script = self.next_answer
        scripts = {task.instruction: task.answers for task in tasks}
        for task in tasks:
            scripts |= task.delegated
        self.left = {prompt: iter(answers) for prompt, answers in scripts.items()}

    def next_answer(self, request: Json) -> Answer:
        # A later message can quote the prompt of a delegated task.
        first = json.dumps(request["messages"][0])
        answers = (answers for prompt, answers in self.left.items() if prompt in first)
        return next(next(answers, iter([])), [DONE])

    def answer(self, client: socket.socket, wire: Wire, body: bytes) -> None:
        if asked := re.search(rb"Answer with the status (\d+)", body):
            # Backstay does not wait that long, and so gives up at once.
            headers = b"Retry-After: 3600\r\nContent-Length: 0\r\n\r\n"
            client.sendall(b"HTTP/1.1 %s No\r\n%s" % (asked[1], headers))
        else:
            super().answer(client, wire, body)

    def heads(self) -> list[bytes]:
        """The first line and the headers of each request for an answer."""
        return [head for head, _ in self.heard or [] if head.startswith(b"POST")]
