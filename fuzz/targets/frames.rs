//! Sessions: a listed peer's frames, and its answers to the Gateway's own.
#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| aep_fuzz::run(async |world| world.play(script).await));
