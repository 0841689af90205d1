//! Links a release build so that an idle Gateway keeps little of it in memory.
//!
//! Linux maps a program in pieces of up to 2 MiB, so scattered functions cost several times their size.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// Crates, and under each how the mangled names begin of the functions that a Gateway runs. `bench/layout` writes it.
const SERVED: &str = include_str!("serve.symbols");

/// These are written in C, or choose their functions by the processor, so the list cannot name what will run.
const WHOLE_FILES: &str = ".curve25519_dalek- .memchr- .sha2- libmimalloc_sys- libring- libaws_lc_sys- \
                           libcompiler_builtins- libc_nonshared. crt1.o crtbegin";

/// An idle Gateway reads none of their tables and texts.
const UNREAD_FILES: &str = ".aep_exchange- .aep_groups- .aep_runtime- .aep_simnet- .age- .hickory_ .openmls .regex_ .rmcp- \
                            .tantivy .unicode_normalization- libsqlite3_sys-";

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

/// Each crate has its own copies of generic functions, so a name counts only in its crate. `_R` begins the standard
/// library's names, and the compiler marks as unlikely what runs seldom.
fn linker_script() -> String {
    let listed = String::from_iter(SERVED.split("\n\n").map(|paragraph| {
        let mut lines = paragraph.lines();
        let name = lines.next().unwrap_or_default();
        let sections = String::from_iter(lines.map(|start| format!(".text._ZN{start}*\n")));
        format!("*.{name}.*-cgu.*(.text.unlikely.* {sections})\n")
    }));
    let all = |kind: &str, files: &str| {
        String::from_iter(files.split(' ').map(|name| format!("*{name}*(.{kind} .{kind}.*)\n")))
    };
    let (whole, unread) = (all("text", WHOLE_FILES), all("rodata", UNREAD_FILES));
    // Between two sections of data it is a mapping of its own, which no piece reaches beyond. The index of frames
    // follows all code: lld sorts it wrongly if there is code on both sides, and a panic then aborts the process.
    format!(
        "SECTIONS {{
            .text.serve : {{ {listed} {whole} *(.text.main .text._R* .text.unlikely._R*) }}
            .init : {{ KEEP(*(.init)) }}
            .plt : {{ *(.plt) }}
            .rodata.other : {{ {unread} }}
        }} INSERT AFTER .rodata;
        SECTIONS {{ .eh_frame_hdr : {{ *(.eh_frame_hdr) }} }} INSERT AFTER .text;"
    )
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&answer).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
