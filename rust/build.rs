//! Compiles the C runtime as one unit, under symbols that no other copy in the program shares.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=runtime/include");
    println!("cargo:rerun-if-changed=runtime/src");
    let header = fs::read_to_string("runtime/include/drydock.h")?;
    let mut files = fs::read_dir("runtime/src")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();

    let mut hasher = DefaultHasher::new();
    (env::var("CARGO_PKG_NAME")?, &header).hash(&mut hasher);
    for file in &files {
        fs::read(file)?.hash(&mut hasher);
    }
    let prefix = format!("dd{:016x}_", hasher.finish());
    println!("cargo:rustc-env=DRYDOCK_SYMBOL_PREFIX={prefix}");

    let mut unit = String::from("#define DD_PRIVATE static\n#define DRYDOCK_API\n");
    for name in header.lines().filter_map(declared_function) {
        unit += &format!("#define {name} {prefix}{name}\n");
    }
    for file in files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "c")) {
        unit += &format!("#include \"{}\"\n", file.display());
    }
    let path = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("runtime.c");
    fs::write(&path, unit)?;

    cc::Build::new()
        .file(path)
        .includes([".", "runtime/include"])
        .std("c11")
        .flag("-fvisibility=hidden")
        .warnings(false)
        .try_compile(&format!("{prefix}runtime"))?;
    Ok(())
}

fn declared_function(line: &str) -> Option<&str> {
    line.strip_prefix("DRYDOCK_API ")?.split_once('(')?.0.rsplit([' ', '*']).next()
}
