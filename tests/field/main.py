"""`make test-field`: everyday workflows give the same result through Backstay as in a bare shell."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from trial import Report, run_trial
from workflow import Workflow, load_workflows

ROW = "{:<44} {:>5} {:>9} {:>7} {:>12} {:>7}  {}"
PROBLEMS_SHOWN = 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/test-field", description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="run the workflows whose names hold one of these"
    )
    parser.add_argument("--offline", action="store_true", help="only those that need no download")
    parser.add_argument("--control", action="store_true", help="compare two bare runs")
    parser.add_argument(
        "--home-toolchains", action="store_true", help="put the toolchains into each made-up home"
    )
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", action="store_true", help="keep the homes of those that fail")
    return parser.parse_args()


def chosen_workflows(filters: list[str], is_offline: bool) -> list[Workflow]:
    return [
        workflow
        for workflow in load_workflows()
        if not (is_offline and workflow.downloads)
        and (not filters or any(part in workflow.name for part in filters))
    ]


def remove(folder: Path) -> None:
    # Go's module cache and an overlay's work folder are closed even to their owner.
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
    subprocess.run(["rm", "-rf", "--one-file-system", folder], check=False)


def run_in_new_folder(workflow: Workflow, binary: str | None, shared: Path, keep: bool) -> Report:
    # Each sandbox replaces /tmp and /var/tmp, so a home there would not lie as a user's does.
    parent = "/var/lib" if os.geteuid() == 0 else None
    folder = Path(tempfile.mkdtemp(prefix="backstay-field.", dir=parent))
    is_kept = False
    try:
        report = run_trial(workflow, binary, folder, shared)
        is_kept = keep and bool(report.problems)
        if is_kept:
            report.problems.insert(0, f"its homes are kept in {folder}")
        return report
    finally:
        if not is_kept:
            remove(folder)


def print_row(report: Report) -> None:
    counts = (len(report.workflow.steps), report.questions, report.reviews, report.failed_calls)
    verdict = "FAILED" if report.problems else "ok"
    print(ROW.format(report.workflow.name, *counts, f"{report.seconds:.1f}", verdict), flush=True)


def print_problems(report: Report) -> None:
    print(f"\n{report.workflow.name}")
    for problem in report.problems[:PROBLEMS_SHOWN]:
        headline, _, details = problem.partition("\n")
        print(f"  {headline}\n{textwrap.indent(details, '      ')}".rstrip())
    if len(report.problems) > PROBLEMS_SHOWN:
        print(f"  and {len(report.problems) - PROBLEMS_SHOWN} more")


def print_summary(reports: list[Report]) -> None:
    failed = [report for report in reports if report.problems]
    for report in failed:
        print_problems(report)
    print(
        f"\n{sum(report.questions for report in reports)} questions, "
        f"{sum(report.reviews for report in reports)} reviews, "
        f"{sum(report.failed_calls for report in reports)} failed calls"
    )
    print(f"{len(reports) - len(failed)} passed, {len(failed)} failed")


def main() -> int:
    arguments = parse_arguments()
    binary = None if arguments.control else os.path.abspath(os.environ["BACKSTAY_TEST_BINARY"])
    workflows = chosen_workflows(arguments.filters, arguments.offline)
    if arguments.home_toolchains:
        workflows = [replace(workflow, home_toolchains=True) for workflow in workflows]
    if not workflows:
        print(f"error: no workflow's name holds any of {arguments.filters}", file=sys.stderr)
        return 2
    # Steps must not inherit an ignored SIGINT, as they would from a suite run in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.umask(0o022)

    print(ROW.format("workflow", "steps", "questions", "reviews", "failed calls", "seconds", ""))
    reports = []
    with tempfile.TemporaryDirectory() as shared, ThreadPoolExecutor(arguments.jobs) as pool:
        run = partial(run_in_new_folder, binary=binary, shared=Path(shared), keep=arguments.keep)
        for report in pool.map(run, workflows):
            print_row(report)
            reports.append(report)
    print_summary(reports)
    return 1 if any(report.problems for report in reports) else 0


if __name__ == "__main__":
    sys.exit(main())
