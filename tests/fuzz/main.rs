//! For `make fuzz`.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("BACKSTAY_FUZZ").expect("BACKSTAY_FUZZ names the target"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| backstay::fuzz(&TARGET, bytes));
