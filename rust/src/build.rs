//! For `build.rs`: makes a typed function of each kernel and declared function in a script, a bundle or the Triton cache.
//!
//! ```no_run
//! # fn build() -> drydock::Result<()> {
//! drydock::build::Kernels::script("add.py").target("sm_90").generate("kernels")
//! # }
//! ```
//!
//! A function that has a model becomes a method of the type `Model` in its module.
//!
//! The program then says `mod kernels { drydock::include_kernels!("kernels"); }`. The work is done by the `drydock`
//! command, which is `$DRYDOCK` or else found on `PATH`, and is done again when any input changes. Its warnings become
//! Cargo's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::{Error, ErrorKind, Result};

/// Includes the functions that [`Kernels::generate`](crate::build::Kernels::generate) made under this name.
#[macro_export]
macro_rules! include_kernels {
    ($name:literal) => {
        ::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/drydock/", $name, "/export/src/kernels.rs"));
    };
}

/// Where kernels come from. Relative paths start at the package's root.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `generate` is called"]
pub struct Kernels {
    origin: Origin,
    flags: Vec<OsString>,
    command: Option<PathBuf>,
}

#[derive(Clone, Debug)]
enum Origin {
    Script(PathBuf),
    Bundle(PathBuf),
    Cache(Option<PathBuf>),
}

impl Kernels {
    fn new(origin: Origin) -> Self {
        Self { origin, flags: Vec::new(), command: None }
    }

    /// The kernels that a script launches, by `drydock build`.
    pub fn script(path: impl Into<PathBuf>) -> Self {
        Self::new(Origin::Script(path.into()))
    }

    /// The kernels of a `.dock` file.
    pub fn bundle(path: impl Into<PathBuf>) -> Self {
        Self::new(Origin::Bundle(path.into()))
    }

    /// The kernel of this Python name in Triton's cache, by `drydock import`. `TRITON_CACHE_DIR` and `TRITON_HOME`
    /// apply. A cache does not record constexprs, so state any that a grid needs, as in
    /// `.args(["--constant", "BLOCK=1024"])`.
    pub fn cached(kernel: &str) -> Self {
        Self::new(Origin::Cache(None)).args(["--kernel", kernel])
    }

    /// Like [`cached`](Self::cached), from the cache in `folder`.
    pub fn cached_in(folder: impl Into<PathBuf>, kernel: &str) -> Self {
        Self { origin: Origin::Cache(Some(folder.into())), ..Self::cached(kernel) }
    }

    /// Adds a target for a script, such as `gfx942`, `H200` or `sm_90,name=NVIDIA H100 NVL,sms=132`. By default it is
    /// the GPU present, else `sm_90`.
    pub fn target(self, target: &str) -> Self {
        self.args(["--target", target])
    }

    /// Adds to the command line of `drydock build` or `drydock import`. A script's own arguments go last, after `--`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.flags.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Runs this `drydock`, such as a virtual environment's.
    pub fn command(self, path: impl Into<PathBuf>) -> Self {
        Self { command: Some(path.into()), ..self }
    }

    /// Writes the functions for [`include_kernels!`](crate::include_kernels). `name` is an ASCII identifier.
    pub fn generate(self, name: &str) -> Result<()> {
        let folder = output_folder(name)?;
        let (made, depfile) = (folder.join("kernels.dock"), folder.join("kernels.d"));
        let bundle = match &self.origin {
            Origin::Bundle(_) if !self.flags.is_empty() => {
                return Err(Error::new(ErrorKind::Usage, "a bundle is already built, so it takes no target or args"));
            }
            Origin::Bundle(path) => watch(path)?,
            Origin::Script(path) => {
                let words = [&watch(path)?, Path::new("-o"), &made, Path::new("--depfile"), &depfile];
                self.run("build", &words, &self.flags)?;
                for input in prerequisites(&fs::read(&depfile).map_err(|error| cannot_use(&depfile, error))?) {
                    watch(&input)?;
                }
                made
            }
            Origin::Cache(path) => {
                let cache = watch(&path.clone().map_or_else(default_cache, Ok)?)?;
                self.run("import", &[&cache, Path::new("-o"), &made], &self.flags)?;
                made
            }
        };
        let flags = ["--to", "rust", "--name", name].map(OsString::from);
        self.run("export", &[&bundle, Path::new("-o"), &folder.join("export")], &flags)
    }

    fn run(&self, verb: &str, words: &[&Path], flags: &[OsString]) -> Result<()> {
        let program = self.command.clone().or_else(|| watched_variable("DRYDOCK")).unwrap_or_else(|| "drydock".into());
        // Its output is captured, since Cargo would obey a line of the script's that starts with `cargo:`.
        let done = Command::new(&program).arg(verb).args(words).args(flags).stdin(Stdio::null()).output();
        let done = done.map_err(|error| {
            let remedy = "Install Drydock with pip, and put it on PATH or set DRYDOCK to its path.";
            Error::new(ErrorKind::Build, format!("cannot run the command `{}`: {error}. {remedy}", program.display()))
        })?;
        let messages = String::from_utf8_lossy(&done.stderr);
        if !done.status.success() {
            let message = format!("`drydock {verb}` failed ({}):\n{}", done.status, messages.trim_end());
            return Err(Error::new(ErrorKind::Build, message));
        }
        for line in messages.lines().filter(|line| line.contains("warning: ")) {
            println!("cargo:warning={}", line.trim_start_matches("warning: "));
        }
        Ok(())
    }
}

fn output_folder(name: &str) -> Result<PathBuf> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        let message = format!("{name:?} is no identifier. Use an ASCII letter, then letters, digits and _.");
        return Err(Error::new(ErrorKind::Usage, message));
    }
    let outside = || Error::new(ErrorKind::Usage, "OUT_DIR is not set. Call `generate` from a build.rs.");
    let folder = Path::new(&env::var_os("OUT_DIR").ok_or_else(outside)?).join("drydock").join(name);
    fs::create_dir_all(&folder).map_err(|error| cannot_use(&folder, error))?;
    Ok(folder)
}

fn cannot_use(path: &Path, error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use {}: {error}", path.display()))
}

/// Tells Cargo of an input, and returns its absolute path, which no command can take for a flag.
fn watch(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).map_err(|error| cannot_use(path, error))?;
    let text = path.to_str().filter(|text| !text.contains(['\n', '\r'])).ok_or_else(|| {
        Error::new(ErrorKind::Usage, format!("Cargo cannot watch {path:?}, which is not one line of UTF-8. Rename it."))
    })?;
    println!("cargo:rerun-if-changed={text}");
    Ok(path)
}

fn watched_variable(name: &str) -> Option<PathBuf> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where Triton puts it.
fn default_cache() -> Result<PathBuf> {
    let home = || watched_variable("TRITON_HOME").or_else(|| watched_variable("HOME"));
    watched_variable("TRITON_CACHE_DIR").or_else(|| Some(home()?.join(".triton/cache"))).ok_or_else(|| {
        Error::new(ErrorKind::Usage, "neither TRITON_CACHE_DIR nor HOME is set. Name the cache with `cached_in`.")
    })
}

/// `drydock build --depfile` gives each input a line of its own, indented by two spaces.
fn prerequisites(depfile: &[u8]) -> impl Iterator<Item = PathBuf> + '_ {
    let lines = depfile.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"  "));
    lines.map(|line| OsString::from_vec(unescaped(line.strip_suffix(b" \\").unwrap_or(line))).into())
}

/// Make doubles `$`, puts a backslash before some characters, and doubles the backslashes that come before that.
fn unescaped(mut rest: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    while let Some(&first) = rest.first() {
        let slashes = rest.iter().take_while(|&&byte| byte == b'\\').count();
        let (kept, used) = match rest.get(slashes) {
            Some(b' ' | b'\t' | b'#' | b':') if slashes > 0 => (slashes / 2, slashes),
            _ if rest.starts_with(b"$$") => (1, 2),
            _ => (slashes.max(1), slashes.max(1)),
        };
        name.extend(std::iter::repeat_n(first, kept));
        rest = &rest[used..];
    }
    name
}
