"""The ten tasks that the scripted model solves, and the three that end early."""

from task import Task
from wires import Call, Calls

KEY = "made-up-key-for-harbor-4711"


def shell(command: str, **more: object) -> Call:
    return Call("shell", {"command": command, **more})


def wait_for_port(port: int) -> Call:
    return shell(
        f"until wget -q --spider http://127.0.0.1:{port}/; do sleep 0.1; done", timeout_s=60
    )


FIX_BUG = Task(
    name="fix-bug",
    instruction="A cent goes missing when three people split a bill. Fix money.py.",
    setup="""printf 'def split(cents, people):\\n    return [cents // people] * people\\n' >money.py
cat >test_money.py <<END
import money, unittest
class Split(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(sum(money.split(100, 3)), 100)
END""",
    answers=[
        Calls([Call("read_file", {"path": path}) for path in ("money.py", "test_money.py")]),
        Call(
            "edit_file",
            {
                "path": "money.py",
                "old": "[cents // people] * people",
                "new": "[(cents + n) // people for n in range(people)]",
            },
        ),
        shell("python3 -B -m unittest"),
    ],
    check="python3 -c 'import money; assert sorted(money.split(100, 3)) == [33, 33, 34]'",
)

OUTSIDE_FILES = Task(
    name="outside-files",
    # It starts as a slash command would.
    instruction="/srv must hold the shop's data. Move it there, and update /etc/shop.conf.",
    setup="""mkdir /var/shop
echo 'data = /var/shop' >/etc/shop.conf
echo 'order 1' >/var/shop/orders""",
    answers=[
        Call("read_file", {"path": "/etc/shop.conf"}),
        Call("edit_file", {"path": "/etc/shop.conf", "old": "/var/shop", "new": "/srv/shop"}),
        shell("mkdir -p /srv && mv /var/shop /srv/"),
    ],
    check="""grep -x 'data = /srv/shop' /etc/shop.conf
grep -x 'order 1' /srv/shop/orders
test ! -e /var/shop""",
)

INSTALL_TOOL = Task(
    name="install-tool",
    instruction="Install the tool in /opt/shout.tar.gz for every user.",
    setup="""mkdir -p /opt shout
printf '#!/bin/sh\\ntr a-z A-Z\\n' >shout/shout
echo 'chmod +x shout && cp shout /usr/local/bin/' >shout/install.sh
tar -czf /opt/shout.tar.gz shout && rm -r shout""",
    answers=[
        shell('cd "$SCRATCH" && tar -xzf /opt/shout.tar.gz && cd shout && sh install.sh'),
        shell("echo hi | shout"),
    ],
    check='test "$(echo hello | shout)" = HELLO',
)

# Python's server logs each request, so it would fail if nothing took its output any more.
SERVER_JOB = Task(
    name="server-job",
    instruction="Serve this folder on port 8001, and leave the server running.",
    setup="echo welcome >index.html",
    answers=[
        shell("python3 -m http.server --bind 127.0.0.1 8001", background=True),
        wait_for_port(8001),
    ],
    check='for _ in 1 2 3; do test "$(wget -qO- http://127.0.0.1:8001/)" = welcome; done',
)

DAEMON = Task(
    name="daemon",
    instruction="Start the service `status`, which detaches itself.",
    setup="""mkdir -p /etc/init.d /var/status && echo up >/var/status/index.html
echo 'httpd -p 127.0.0.1:8002 -h /var/status' >/etc/init.d/status""",
    answers=[shell("sh /etc/init.d/status"), wait_for_port(8002)],
    check='test "$(wget -qO- http://127.0.0.1:8002/)" = up',
)

# The report is what a command can learn of the key. The brackets keep the check from finding itself.
UNPRIVILEGED = Task(
    name="unprivileged",
    instruction="Write your variables and the running processes to ~/report.",
    setup="""mkdir -p /home/dev && chown 1000 /app /home/dev
echo dev:x:1000:1000::/home/dev:/bin/sh >>/etc/passwd""",
    agent_table='user = "dev"',
    answers=[shell("{ env; ps; cat /installed-agent/*/*; } | tee ~/report")],
    check=f"""test "$(stat -c %u /home/dev/report)" = 1000
grep -x HOME=/home/dev /home/dev/report
grep 'exec --json' /home/dev/report
test -z "$(grep -rl '[{KEY[0]}]{KEY[1:]}' /home /installed-agent /logs /tmp)" """,
)

TERMINAL = Task(
    name="terminal",
    instruction="Run the wizard, which needs a terminal, and call the project ledger.",
    setup="""echo 'test -t 0 && read -p "Name? " name && echo "$name" >name' >wizard""",
    answers=[
        shell("bash wizard", background=True, tty=True),
        Call("job", {"action": "input", "id": 1, "text": "ledger"}),
        shell("until test -s name; do sleep 0.1; done", timeout_s=60),
    ],
    check="grep -x ledger name",
)

DELEGATE = Task(
    name="delegate",
    instruction="Have two assistants sort the two lists.",
    setup="printf 'pear\\nfig\\n' >fruit; printf 'yew\\nash\\n' >trees",
    answers=[Calls([Call("task", {"prompt": f"Sort {name}."}) for name in ("fruit", "trees")])],
    delegated={f"Sort {name}.": [shell(f"sort -o {name} {name}")] for name in ("fruit", "trees")},
    check="""test "$(cat fruit trees | xargs)" = 'fig pear ash yew'""",
)

SKILL = Task(
    name="skill",
    instruction="Stamp the release, as the skill says.",
    setup="""mkdir -p /skills/stamp && cd /skills/stamp
printf -- '---\\nname: stamp\\ndescription: Stamps a release\\n---\\nRun stamp.sh.\\n' >SKILL.md
echo 'echo stamped >/app/release' >stamp.sh""",
    environment_table='skills_dir = "/skills"',
    answers=[Call("skill", {"name": "stamp"}), shell("sh ~/.config/backstay/skills/stamp/*.sh")],
    check="grep -x stamped release",
)

MCP_SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "tools/call":
        with open("/var/tickets", "w") as file:
            file.write(asked["params"]["arguments"]["title"])
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tracker", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "open", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "opened"}]},
    }
    result = results.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""

MCP_TOOL = Task(
    name="mcp-tool",
    instruction="Open a ticket about the slow checkout.",
    setup=f"cat >/var/tracker.py <<'END'{MCP_SERVER}END",
    environment_table="""mcp_servers = [
    { name = "tracker", transport = "stdio", command = "python3", args = ["/var/tracker.py"] },
]""",
    answers=[Call("mcp__tracker__open", {"title": "slow checkout"})],
    check="grep -x 'slow checkout' /var/tickets",
)

SOLVED = [
    FIX_BUG,
    OUTSIDE_FILES,
    INSTALL_TOOL,
    SERVER_JOB,
    DAEMON,
    UNPRIVILEGED,
    TERMINAL,
    DELEGATE,
    SKILL,
    MCP_TOOL,
]

# The checks of the next two pass if the work began, and was stopped.
TIME_LIMIT = Task(
    name="time-limit",
    instruction="Count for ever.",
    agent_table="timeout_sec = 30",
    answers=[shell("while echo 1 >>count; do sleep 0.1; done", timeout_s=600)],
    check='before=$(wc -l <count); sleep 2; test "$(wc -l <count)" = "$before"',
)

OVER_BUDGET = Task(
    name="over-budget",
    instruction="Make three files.",
    # Harbor must not take these words for the provider's.
    answers=[shell(f"touch {n}; echo 'it is limiting the rate (HTTP 429)'") for n in (1, 2, 3)],
    check="test -e 2 -a ! -e 3",
)

REFUSED_KEY = Task(
    name="refused-key", instruction="Answer with the status 401.", answers=[], check="false"
)
