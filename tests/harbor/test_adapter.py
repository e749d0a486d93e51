"""The adapter under the real Harbor. `scripts/test-harbor` starts this, beside a private engine.

Each class runs one job, and its tests read what that job has left in `target/harbor`.
"""

import os
import platform
import re
import subprocess
import tarfile
import unittest
from pathlib import Path

from backstay_harbor.errors import ERROR_PATTERNS
from harbor.utils.trajectory_validator import TrajectoryValidator

from job import AT_ONCE, Trial, harbor_run, most_at_once, read_trials
from player import DONE, Player
from task import Task
from tasks import DELEGATE, KEY, OVER_BUDGET, REFUSED_KEY, SOLVED, TIME_LIMIT
from wires import Answer, Json, calls_of

WORK = Path(os.environ["BACKSTAY_TEST_WORK"])
BINARY = WORK / "backstay"
# A stand-in for `docker` notes each command line here, and passes it on.
DOCKER_LINES = WORK / "docker-lines"
MODEL = "claude-sonnet-5-6"
# What the scripted model reports for each prompt, and for each answer.
TOKENS = 10


def dataset_of(name: str, tasks: list[Task]) -> Path:
    dataset = WORK / "tasks" / name
    if not dataset.exists():
        for task in tasks:
            task.write(dataset)
    return dataset


def make_dist() -> Path:
    """A folder as `make dist` leaves it. Only this machine's tarball has a binary."""
    dist = WORK / "dist"
    dist.mkdir()
    for machine in ("aarch64", "x86_64"):
        name = f"backstay-0.0.0-{machine}-unknown-linux-gnu"
        with tarfile.open(dist / f"{name}.tar.gz", "w:gz", compresslevel=1) as archive:
            if machine == platform.machine():
                archive.add(BINARY, f"{name}/bin/backstay")
    return dist


def calls_in(trajectory: Json) -> list[list[tuple[str, Json]]]:
    steps = (step["tool_calls"] for step in trajectory["steps"] if "tool_calls" in step)
    return [[(it["function_name"], it["arguments"]) for it in calls] for calls in steps]


def calls_asked(answers: list[Answer]) -> list[list[tuple[str, Json]]]:
    return [[(it.tool, it.arguments) for it in calls_of(answer)] for answer in answers]


def results_in(trajectory: Json) -> list[Json]:
    steps = (step for step in trajectory["steps"] if "observation" in step)
    return [result for step in steps for result in step["observation"]["results"]]


class Job(unittest.TestCase):
    maxDiff = None
    player: Player
    trials: dict[str, Trial]
    printed: str

    @classmethod
    def run_job(cls, dataset: Path, options: list[str], variables: dict[str, str]) -> None:
        results = WORK / "jobs" / cls.__name__
        ran = harbor_run(dataset, results, options, variables)
        assert ran.returncode == 0, ran.stdout
        cls.printed = ran.stdout
        cls.trials = read_trials(results)

    def assert_endings(self, expected: dict[str, tuple[float | None, str | None]]) -> None:
        """For each task, its reward and its error."""
        self.assertEqual(
            {name: (it.reward, it.error) for name, it in self.trials.items()}, expected
        )

    def assert_valid_trajectories(self) -> None:
        for trial in self.trials.values():
            validator = TrajectoryValidator()
            self.assertTrue(validator.validate(trial.trajectory_path), validator.errors)


class Solving(Job):
    """As for a real benchmark: a provider's key in the environment, and a folder of tarballs."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.player = Player(SOLVED)
        options = ["--model", f"anthropic/{MODEL}", "--agent-kwarg", f"binary={make_dist()}"]
        variables = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": cls.player.url}
        cls.run_job(dataset_of("ten", SOLVED), options, variables)

    def test_all_ten_are_solved_four_at_a_time(self) -> None:
        self.assert_endings({task.name: (1, None) for task in SOLVED})
        self.assertEqual(most_at_once(list(self.trials.values())), AT_ONCE)

    def test_harbors_validator_accepts_the_trajectories(self) -> None:
        self.assert_valid_trajectories()

    def test_a_trajectory_tells_what_the_model_did(self) -> None:
        version = subprocess.check_output([BINARY, "--version"], text=True).split()[-1]
        for task in SOLVED:
            with self.subTest(task.name):
                trajectory = self.trials[task.name].trajectory()
                self.assertEqual(trajectory["agent"]["version"], version)
                self.assertIn(task.instruction, trajectory["steps"][0]["message"])
                self.assertEqual(calls_in(trajectory), calls_asked(task.answers))
                self.assertEqual(
                    [result["extra"]["status"] for result in results_in(trajectory)],
                    ["ok" for answer in task.answers for _ in calls_of(answer)],
                )
                self.assertEqual(trajectory["steps"][-1]["message"], DONE)
        last = results_in(self.trials["install-tool"].trajectory())[-1]
        self.assertEqual(last["content"], "HI\n")

    def test_a_delegated_task_has_its_own_trajectory(self) -> None:
        trajectory = self.trials[DELEGATE.name].trajectory()
        tasks = {it["trajectory_id"]: it for it in trajectory["subagent_trajectories"]}
        references = (result["subagent_trajectory_ref"][0] for result in results_in(trajectory))
        linked = [tasks[reference["trajectory_id"]] for reference in references]
        self.assertEqual(
            {task["steps"][0]["message"]: calls_in(task) for task in linked},
            {prompt: calls_asked(answers) for prompt, answers in DELEGATE.delegated.items()},
        )

    def test_tokens_and_cost_count_every_request(self) -> None:
        for task in SOLVED:
            with self.subTest(task.name):
                requests = sum(len(it) + 1 for it in [task.answers, *task.delegated.values()])
                reported = self.trials[task.name].result["agent_result"]
                totals = self.trials[task.name].trajectory()["final_metrics"]
                self.assertEqual(reported["n_input_tokens"], requests * TOKENS)
                self.assertEqual(
                    reported["model_usage"][MODEL]["n_output_tokens"], requests * TOKENS
                )
                self.assertEqual(totals["total_prompt_tokens"], requests * TOKENS)
                self.assertGreater(reported["cost_usd"], 0)
                self.assertEqual(totals["total_cost_usd"], reported["cost_usd"])

    def test_the_key_reaches_the_model_and_no_command_line_or_log(self) -> None:
        self.assertEqual({KEY.encode() in head for head in self.player.heads()}, {True})
        self.assertIn("turn.sh run", DOCKER_LINES.read_text())
        self.assertNotIn(KEY, self.printed)
        logs = (path for path in (WORK / "jobs").rglob("*") if path.is_file())
        self.assertEqual(
            [it for it in [DOCKER_LINES, *logs] if KEY.encode() in it.read_bytes()], []
        )


class DoingNothing(Job):
    """The control: every verifier must fail. It also tries a bare binary, and a server by its address."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.player = Player([])
        options = [
            *("--model", "idle", "--base-url", cls.player.url, "--api-key-name", "GATEWAY_KEY"),
            *("--api-format", "openai_chat_completions", "--agent-kwarg", f"binary={BINARY}"),
        ]
        cls.run_job(dataset_of("ten", SOLVED), options, {"GATEWAY_KEY": KEY})

    def test_no_task_is_solved(self) -> None:
        self.assert_endings({task.name: (0, None) for task in SOLVED})

    def test_the_server_gets_its_protocol_and_key(self) -> None:
        heads = self.player.heads()
        self.assertEqual(len(heads), len(SOLVED))
        for head in heads:
            self.assertIn(b"/chat/completions", head)
            self.assertIn(f"Bearer {KEY}".encode(), head)

    def test_an_unknown_price_is_no_cost_of_zero(self) -> None:
        costs = {trial.result["agent_result"]["cost_usd"] for trial in self.trials.values()}
        self.assertEqual(costs, {None})


class EndingEarly(Job):
    """Its config makes each request cost a dollar."""

    @classmethod
    def setUpClass(cls) -> None:
        tasks = [TIME_LIMIT, OVER_BUDGET, REFUSED_KEY]
        cls.player = Player(tasks)
        config = WORK / "config.toml"
        config.write_text(f'[[model.prices]]\nmodel = "{MODEL}"\ninput = 100000.0\noutput = 0.0\n')
        options = ["--model", f"anthropic/{MODEL}", "--base-url", cls.player.url]
        for setting in (f"binary={BINARY}", f"config={config}", "max_cost=1.5", "max_steps=5"):
            options += ["--agent-kwarg", setting]
        cls.run_job(dataset_of("early", tasks), options, {"ANTHROPIC_API_KEY": KEY})

    def test_the_work_stops_and_harbor_learns_why(self) -> None:
        self.assert_endings(
            {
                TIME_LIMIT.name: (1, "AgentTimeoutError"),
                OVER_BUDGET.name: (1, "NonZeroAgentExitCodeError"),
                REFUSED_KEY.name: (None, "AgentAuthenticationError"),
            }
        )

    def test_the_trajectory_and_the_cost_so_far_are_kept(self) -> None:
        self.assert_valid_trajectories()
        for task, outcome, cost in [(TIME_LIMIT, "interrupted", 1), (OVER_BUDGET, "failed", 2)]:
            trajectory = self.trials[task.name].trajectory()
            self.assertEqual(trajectory["extra"]["outcome"], outcome)
            self.assertAlmostEqual(trajectory["final_metrics"]["total_cost_usd"], cost)


class Mistakes(unittest.TestCase):
    def test_a_mistake_is_told_before_any_trial_starts(self) -> None:
        model = ["--model", f"anthropic/{MODEL}"]
        binary = ["--agent-kwarg", f"binary={BINARY}"]
        cases = {
            "binary=target/dist": model,
            "ANTHROPIC_API_KEY": model + binary,
            "knows no server": ["--model", "nobodys-model", *binary],
        }
        results = WORK / "jobs" / "Mistakes"
        for words, options in cases.items():
            with self.subTest(words):
                ran = harbor_run(dataset_of("ten", SOLVED), results, options, {})
                self.assertNotEqual(ran.returncode, 0)
                self.assertIn(words, " ".join(ran.stdout.split()))
                self.assertEqual(read_trials(results), {})


class Errors(unittest.TestCase):
    def test_the_patterns_fit_what_backstay_says(self) -> None:
        variables = {
            "HOME": str(WORK / "home"),
            "BACKSTAY_BASE_URL": Player([]).url,
            "BACKSTAY_API": "chat",
            "BACKSTAY_MODEL": "refusing",
        }
        names = {
            400: "UnknownApiError",
            402: "ApiUsageLimitError",
            404: "ModelNotFoundError",
            413: "ContextWindowExceededError",
            429: "ApiRateLimitError",
            500: "ApiInternalServerError",
        }
        for status, name in names.items():
            with self.subTest(status):
                said = subprocess.run(
                    [BINARY, "exec", "--json", "-"],
                    input=f"Answer with the status {status}.",
                    cwd=variables["HOME"],
                    env=variables,
                    capture_output=True,
                    text=True,
                    check=False,
                ).stdout
                errors = "".join(re.findall(r'^{"type":"error".*', said, re.MULTILINE))
                found = [it for it in ERROR_PATTERNS if re.search(it.pattern, errors)]
                self.assertEqual([it.exception.__name__ for it in found], [name], said)


if __name__ == "__main__":
    unittest.main(verbosity=2)
