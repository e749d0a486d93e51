"""Tests the manual against the binary. `scripts/test-manual` starts it.

The language of a fenced block says how it is tested:

    console   each `$ ` line is run, and must print what follows it; `…` is a wildcard
    sh        is not run, but its subcommands and flags must exist
    toml      must load as the config, or as the theme or profile that its first line names
    yaml      must be a valid policy file

Links are checked too, and so are the commands, flags and config keys in `code spans`.
"""

import sys
from collections.abc import Callable, Iterator

from examples import check_policies, check_sessions, check_settings
from pages import CHECKOUT, Finding, Page, read_manual
from references import Names, check_links
from world import BrokenRun

Check = Callable[[Page], Iterator[Finding]]

# Each run proves that the checks can fail: every one of these pages must get its finding.
WRONG_PAGES = {
    "```console\n$ backstay config get permissions.mode\nplan\n```": "printed",
    "```console\n$ printf 'a\\nb\\n'\na…\n```": "printed",
    "```console\n$ false\n```": "exited 1",
    "```console\nbackstay status\n```": "must start with",
    "```toml\n[sandbox]\nwrite_root = []\n```": "sandbox.write_root",
    '```toml\n[terminal.keys]\nsearch = "ctrl-f"\n```': "ctrl-f",
    '```toml\n# ~/.config/backstay/themes/a.toml\naccent = "bleu"\n```': "bleu",
    '```toml\n# ~/.config/backstay/profiles/a.toml\nextends = "lax"\n```': "lax",
    "```yaml\nfiles: []\n```": "not accepted as a policy",
    "`backstay --mode plan sandbox walk`": "has no subcommand walk",
    "```sh\ncd app && backstay redo --turns 3\n```": "has no flag --turns",
    "`undo --forever`": "has no flag --forever",
    "`--forever`": "no command has the flag",
    "`undo.forever = true`": "no key undo.forever",
    "[a](missing.md)": "no file",
    "[a](../README.md#missing)": "no heading",
    "# Here\n[a](#there)": "no heading",
}


def findings_of(page: Page, checks: list[Check]) -> list[Finding]:
    return [finding for check in checks for finding in check(page)]


def find_failures() -> Iterator[str]:
    names = Names()
    checks: list[Check] = [
        check_sessions,
        check_settings,
        check_policies,
        names.check_commands,
        names.check_lone_flags,
        names.check_config_keys,
        check_links,
    ]
    for text, expected in WRONG_PAGES.items():
        findings = findings_of(Page(CHECKOUT / "docs/wrong.md", text), checks)
        if not any(expected in finding.message for finding in findings):
            yield f"the checks missed the mistake in this page:\n{text}"
    for page in read_manual():
        for finding in findings_of(page, checks):
            yield f"{page.path.relative_to(CHECKOUT)}:{finding.line}: {finding.message}"


def main() -> int:
    try:
        failures = list(find_failures())
    except BrokenRun as error:
        failures = [f"error: {error}"]
    for failure in failures:
        print(failure, file=sys.stderr)
    if failures:
        return 1
    print(f"the manual holds, and the checks caught all {len(WRONG_PAGES)} planted mistakes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
