//! Keeping keys out of a git repository, where `git add .` would publish them.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

const EVERYTHING: &str = "# This folder holds private keys.\n*\n";
/// For a folder that is also a project's root, whose other files are its user's.
const SECRETS: &str =
    "# These hold private keys.\n/*.sqlite*\n/*.key\n/*.key.new\n/keys.json\n/admin.json\n/acme/\n/store/\n";

/// Gives a folder that holds keys a `.gitignore`, unless it has one.
pub fn ignore_folder(folder: &Path) -> io::Result<()> {
    let patterns = if folder.join(".git").exists() { SECRETS } else { EVERYTHING };
    match OpenOptions::new().write(true).create_new(true).open(folder.join(".gitignore")) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(patterns.as_bytes()),
    }
}

/// Adds `pattern` to the local excludes of the repository that `file` is in, if it is in one.
///
/// That is for a key in a folder of the user's, whose `.gitignore` is not ours to change.
pub fn exclude(file: &Path, pattern: &str) -> io::Result<()> {
    let file = std::path::absolute(file)?;
    let Some(git) = file.ancestors().map(|folder| folder.join(".git")).find(|git| git.is_dir()) else {
        return Ok(());
    };
    let excludes = git.join("info/exclude");
    if std::fs::read_to_string(&excludes).is_ok_and(|text| text.lines().any(|line| line == pattern)) {
        return Ok(());
    }
    std::fs::create_dir_all(git.join("info"))?;
    write!(OpenOptions::new().append(true).create(true).open(excludes)?, "\n{pattern}\n")
}
