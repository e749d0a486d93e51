.PHONY: run catalog test test-quick test-field test-servers test-wrap test-harbor test-install dist test-dist bench soak fuzz test-kernels test-live bench-undo bench-growth bench-journal bench-interrupts bench-explain bench-proxy eval-reviewer eval-injection eval-scrub lint

# Installs what is missing, builds, and starts Backstay.
run:
	@scripts/run

# Installs what is missing and runs every test. As root, it also runs them unprivileged.
test:
	@scripts/test

# The unit tests alone, in under a minute once built. FILTER=NAME picks tests.
test-quick:
	@scripts/test-quick $(FILTER)

# Everyday workflows with real tools, bare and through Backstay; then again with the toolchains in the home. FILTER=NAME picks workflows.
test-field:
	@scripts/test-field $(FILTER)
	@scripts/test-field --home-toolchains $(FILTER)

# Diagnostics and lookups with rust-analyzer and gopls too. `make test` has three other servers.
test-servers:
	@scripts/install-missing test
	@scripts/install-missing servers
	cargo test --locked --features more-servers --test it finishing::servers

# The real Claude Code, Codex CLI, opencode and Gemini CLI under `backstay wrap`. FILTER=NAME picks among them.
test-wrap:
	@scripts/install-missing assistants
	@PATH=$(CURDIR)/target/tools/assistants/node_modules/.bin:$$PATH scripts/bench wrapped $(FILTER)

# Ten local tasks through the real Harbor, four at a time, with a scripted model. FILTER=CLASS picks a job.
test-harbor:
	@scripts/test-harbor $(FILTER)

# The sandbox on Linux 6.1 and 6.12, in QEMU. FILTER=NAME picks tests.
test-kernels:
	@scripts/test-kernels $(FILTER)

# One real turn against the server that BACKSTAY_BASE_URL names.
test-live:
	@scripts/test-live

# Installs from git and from the packaged crate, and runs the tour with each.
test-install:
	@scripts/test-install

# Writes the catalogue of hosted models anew, from its sources' newest releases.
catalog:
	@scripts/make-catalog

# A tarball and a .deb each for x86-64 and ARM64. PROCESSORS=x86_64 leaves ARM out.
dist:
	@scripts/dist

# Installs those packages in new Debian systems, and runs the self-test with each in QEMU. It needs root.
test-dist: dist
	@scripts/test-dist

# Backstay against the peers that are on PATH. SCALE=10 makes the large project, the conversation and the history ten times as large.
bench:
	@scripts/bench speed $(if $(SCALE),--scale $(SCALE)) $(if $(PARTS),--parts $(PARTS))

# 2,000 mixed calls with interrupts, in four instances. It fails if anything grows, or a process is left after a kill.
# Then eight worktrees and eight writing tasks at once, and undo's 2,000 random histories and 2,000 kills, with no byte lost.
soak:
	@scripts/bench soak
	@scripts/bench parallel
	@scripts/soak-undo

# Each fuzz target for SECONDS, or only those in TARGETS.
fuzz:
	@scripts/fuzz $(or $(SECONDS),60) $(TARGETS)

# A turn's scan and an undo against `git status`, at 100,000 files.
bench-undo:
	@scripts/bench-undo

# Whether undo's cost grows faster than the work: hard links, a large database, a long review.
bench-growth:
	@scripts/install-missing test
	@scripts/bench growth

# A real build and the unpacking of 20,000 files, with the journal and without.
bench-journal:
	@scripts/bench-journal

# How often a signal interrupts a system call that the journal holds.
bench-interrupts:
	@scripts/bench-interrupts

# Scores the reviewer that is set up. SAMPLE=N takes that many cases.
eval-reviewer:
	cargo run --locked --quiet -- reviewer test $(if $(SAMPLE),--sample $(SAMPLE))

# Measures screening on attacks and on ordinary files. FIT=1 first fits the vocabulary and the wording weights.
eval-injection: DATA ?= ../shared/data/injection.jsonl
eval-injection:
	@$(if $(FIT),scripts/eval-injection "$(DATA)" --fit)
	@scripts/eval-injection "$(DATA)"

# Prints each line that scrubbing changes in the text files below DIR, and the rate.
eval-scrub:
	@cargo build --locked --release --quiet --features devtools
	@find $(or $(DIR),src) -type f -size -2048k | target/release/backstay __devtools eval-scrub

# The time to find the exits of each line of FILE. No line is run.
bench-explain:
	@scripts/bench-explain "$(FILE)"

# A download through the proxy against the direct rate.
bench-proxy:
	@scripts/bench-proxy

lint:
	@scripts/install-missing lint
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	shellcheck -x .ci/run $$(grep -rlE '^#!.*sh$$' scripts integrations tests/field/servers tests/harbor) tests/field/fixtures/*.sh assets/tour/*.sh
	target/tools/pip-ruff/bin/ruff check --no-cache tests benches scripts integrations
	target/tools/pip-ruff/bin/ruff format --no-cache --line-length 100 --check tests benches scripts integrations
	PYTHONPATH=target/tools/pip-mypy PATH=/usr/local/bin:/usr/bin:/bin python3 -m mypy --strict --cache-dir target/mypy benches/harness tests/field tests/manual scripts/catalog
	PYTHONPATH=target/tools/pip-mypy PATH=/usr/local/bin:/usr/bin:/bin python3 -m mypy --config-file integrations/harbor/mypy.ini --cache-dir target/mypy integrations/harbor tests/harbor benches/harness/model.py benches/harness/wires.py
	target/tools/npm/node_modules/.bin/tsc --noEmit --strict --allowJs --checkJs --target es2022 --module node16 \
		--skipLibCheck --typeRoots target/tools/npm/node_modules/@types --types node assets/*.cjs
	target/tools/npm/node_modules/.bin/tsc --project tests/it/acp
