//! Huge pages take a tenth off a large simulation. They would add 12 MB to an idle Gateway, so the allocator starts without.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The allocator reads it before `main`, and never again.
const SETTING: &str = "MIMALLOC_ALLOW_THP";

/// Replaces this process with the same command. It returns if the setting is made already, or if that fails.
pub(super) fn restart_with_them() {
    let (None, Ok(program)) = (env::var_os(SETTING), env::current_exe()) else { return };
    // The allocator has turned them off for the process, which outlasts an `exec`.
    if rustix::thread::disable_transparent_huge_pages(false).is_ok() {
        _ = Command::new(program).args(env::args_os().skip(1)).env(SETTING, "1").exec();
    }
}
