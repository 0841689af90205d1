//! Links a release build so that an idle Gateway keeps little of it in memory.
//!
//! Linux maps a program in pieces of up to 2 MiB, so scattered functions cost several times their size.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// How the mangled names begin of the functions that a Gateway runs. `checks/idle` writes the list.
const SERVED: &str = include_str!("serve.symbols");

/// An idle Gateway runs none of these, whose own copies of generic functions would match the list.
const OTHER_CRATES: &str = ".aep_exchange- .aep_groups- .aep_runtime- .aep_simnet- .openmls .rmcp- .tantivy .tokio_postgres- .utoipa-";

/// These are written in C, or choose their functions by the processor, so the list cannot name what will run.
const WHOLE_CRATES: &str = ".curve25519_dalek- .memchr- .sha2- libmimalloc_sys- libring- libaws_lc_sys-";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=serve.symbols");
    let setting = |name| env::var(name).unwrap_or_default();
    // Not every linker reads a script, so one that the user has chosen is left alone.
    let has_own_linker =
        !setting("RUSTC_LINKER").is_empty() || setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    let is_native_linux = setting("TARGET") == setting("HOST") && setting("TARGET").ends_with("-linux-gnu");
    if setting("PROFILE") != "release" || !is_native_linux || has_own_linker {
        return Ok(());
    }
    let path = Path::new(&setting("OUT_DIR")).join("layout.ld");
    fs::write(&path, linker_script())?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    // Unpacked relocations are 2 MB that every start reads. An older glibc cannot load packed ones.
    if glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// A function goes where it is first matched. `_R` begins the standard library's names.
fn linker_script() -> String {
    let code_of =
        |crates: &str| String::from_iter(crates.split(' ').map(|name| format!("*{name}*(.text .text.*)\n")));
    let (other, whole) = (code_of(OTHER_CRATES), code_of(WHOLE_CRATES));
    let served = String::from_iter(SERVED.lines().map(|name| format!(".text._ZN{name}*\n")));
    format!(
        "SECTIONS {{
            .text.other : {{ {other} }}
            .text.serve : {{ *(.text._R* .text.unlikely.* {served}) {whole} }}
        }} INSERT AFTER .text;"
    )
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&answer).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
