.PHONY: run test test-live lint

# Installs what is missing, builds, and starts Backstay.
run:
	@scripts/run

# Installs what is missing and runs every test. As root, it also runs them unprivileged.
test:
	@scripts/test

# One real turn against the server that BACKSTAY_BASE_URL names.
test-live:
	@scripts/test-live

lint:
	@scripts/install-missing lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck -x .ci/run $$(grep -rlE '^#!.*sh$$' scripts)
