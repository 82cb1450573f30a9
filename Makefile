# Each target first installs the system packages that it lacks, and says which.
.PHONY: demo test test-kernels test-spark test-dist soak lint check-portable bench truth dist fixtures
.PHONY: image test-cluster fuzz hot-functions
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
# The recorder as the README has users install it.
INSTALLED := $(TARGET)/installed-recorder
INSTALL_RECORDER := cargo install --force --locked --path brr-record --root "$(INSTALLED)" \
	--target-dir "$(INSTALLED)"

# Records a workload and prints the analysis.
demo:
	@scripts/setup.sh build
	@scripts/demo.sh

# Runs the tests on this machine's kernel and in one guest; BRR_KERNELS chooses others.
test:
	@scripts/setup.sh build test
	@scripts/test.sh

# Runs them on every kernel.
test-kernels:
	@BRR_KERNELS=all $(MAKE) --no-print-directory test

# Loads and unloads programs under the recorder for ten minutes, in a guest.
soak:
	@scripts/setup.sh build test
	BRR_KERNELS=6.1 BRR_CHURN_SECONDS=600 cargo test --workspace --test e2e -- safety::scale

# Runs each fuzzer for ten minutes of CPU. TARGETS names some of them.
fuzz:
	@scripts/setup.sh build test
	@scripts/fuzz.sh $(TARGETS)

# Checks that Spark, with a master and two workers on this machine, agrees on an exported dataset.
test-spark:
	@scripts/setup.sh build spark
	BRR_SPARK=1 cargo test --locked --workspace --test e2e -- spark

# Checks the format of every language, and runs its linter.
lint:
	@scripts/setup.sh build lint
	@scripts/lint.sh

# Type-checks the analyzer for macOS and Windows.
check-portable:
	@scripts/check-portable.sh

# Builds the static recorders, the analyzer and their Debian packages, into target/dist.
dist:
	@scripts/setup.sh build dist
	@packaging/dist.sh

# Runs those in bare guests, and tries `cargo install` from git and from packaged crates.
test-dist: dist
	@scripts/setup.sh test
	packaging/install.sh "$(TARGET)/installed"
	BRR_SHIPPED="$(TARGET)" BRR_KERNELS=all scripts/test.sh shipping

# Builds the recorder's container image, into target/image. ARCH=aarch64 builds it for arm64.
image:
	@scripts/setup.sh build image $(if $(ARCH),dist)
	@packaging/image.sh "$(or $(ARCH),$$(uname -m))"

# Runs the image and the manifests under crun and a kubelet in guests, and past an API server.
test-cluster: image
	@scripts/setup.sh test cluster
	BRR_IMAGE="$(TARGET)/image/brr-record-x86_64.tar" scripts/test.sh cluster::

# Prints the figures of docs/performance.md. CASES names some of them.
bench:
	@scripts/setup.sh build test
	cargo build --release --workspace --bins
	$(INSTALL_RECORDER)
	@recorder=$$(packaging/recorder.sh "$$(uname -m)") && \
		scripts/as-root.sh env BRR_RECORDER="$$recorder" BRR_PREBUILT=1 \
		BRR_INSTALLED_RECORDER="$(INSTALLED)/bin/brr-record" \
		XDG_CACHE_HOME="$${XDG_CACHE_HOME:-$$HOME/.cache}" \
		"$(TARGET)/release/brr-bench" $(CASES)

# Prints the figures of docs/whole-cost.md. CASES names some of them.
truth:
	@scripts/setup.sh build test
	cargo build --release --workspace --bins
	@scripts/as-root.sh env BRR_PREBUILT=1 XDG_CACHE_HOME="$${XDG_CACHE_HOME:-$$HOME/.cache}" \
		"$(TARGET)/release/brr-truth" $(CASES)

# Lists anew the functions that the linker puts together in the recorder.
hot-functions: export CARGO_PROFILE_RELEASE_STRIP = false
hot-functions:
	@scripts/setup.sh build gdb
	$(INSTALL_RECORDER)
	cargo build --workspace --bin brr-workload
	static=$$(packaging/recorder.sh "$$(uname -m)") && \
		scripts/as-root.sh scripts/hot-functions.sh "$(TARGET)/debug/brr-workload" \
		"$(INSTALLED)/bin/brr-record" "$$static" >"$(INSTALLED)/hot-functions.txt"
	mv "$(INSTALLED)/hot-functions.txt" brr-record

# Records the fixtures again, in guests.
fixtures:
	@BRR_KERNELS=all scripts/setup.sh build test
	cargo run --quiet --bin remake-fixtures
