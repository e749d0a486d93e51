"""What a made-up home takes from this machine, so that it reaches the same package mirrors."""

import os
import re
import shutil
from pathlib import Path

NETWORK_VARIABLES = re.compile(
    r"""
    (https?|all|no)_proxy
    | ssl_cert_(file|dir) | (curl|requests)_ca_bundle | node_extra_ca_certs | git_ssl_cainfo
    | pip_(cert|(extra_)?index_url|find_links|trusted_host|default_timeout)
    | uv_((default_|extra_)?index.*|native_tls)
    | npm_config_(registry|cafile) | corepack_(npm_registry|integrity_keys)
    | cargo_(http|registries)_.*
    """,
    re.IGNORECASE | re.VERBOSE,
)
CONFIG_FILES = [
    ".cargo/config.toml",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".npmrc",
    ".pip/pip.conf",
]


def network_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if NETWORK_VARIABLES.fullmatch(name)}


def copy_package_configs(home: Path) -> None:
    for name in CONFIG_FILES:
        source = Path.home() / name
        if source.is_file():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, home / name)
