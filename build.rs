//! Has the linker put the functions that a start runs side by side. The kernel maps code in large pieces, so scattered
//! through the binary they keep half of it resident. `benches/peers/order.py` writes the list.

use std::env;
use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;

const FUNCTIONS: &str = include_str!("assets/start-functions.txt");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let out = env::var("OUT_DIR")?;
    let sections: String = FUNCTIONS.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
    fs::write(
        format!("{out}/start.ld"),
        format!("SECTIONS {{ .text.start : {{\n{sections}}} }} INSERT BEFORE .text;\n"),
    )?;
    let argument = format!("-T{out}/start.ld");
    if links_with(&argument, out.as_ref())? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// lld and GNU ld take such a script. mold, gold and Apple's linker do not.
fn links_with(argument: &str, dir: &Path) -> Result<bool, Box<dyn Error>> {
    fs::write(dir.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(dir.join("probe.rs")).arg("--out-dir").arg(dir).args(["--target", &env::var("TARGET")?]);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).output()?.status.success())
}
