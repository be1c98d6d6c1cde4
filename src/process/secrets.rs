//! The environment variables that hold the model providers' keys. No child process gets them, nor can it read them in
//! this process's initial environment block, which `/proc/PID/environ` and `ps e` show.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::Mutex;

use crate::lock::lock;
use crate::secrets::variables;

/// Those that the settings name. The environment is the process's, and so is this.
static NAMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
/// The name and value of each variable in the initial environment block, once nothing else refers to the block.
static INITIAL_BLOCK: Mutex<Vec<(String, &'static mut [u8])>> = Mutex::new(Vec::new());

pub fn withhold(variable: &str) {
    lock(&NAMED).insert(variable.into());
    erase_initial_values(|name, _| name == variable);
}

pub fn key_variables() -> Vec<String> {
    crate::model::key_variables().map(Into::into).chain(lock(&NAMED).iter().cloned()).collect()
}

pub(super) fn remove_api_keys(command: &mut Command) {
    for name in key_variables() {
        command.env_remove(name);
    }
}

/// Moves the environment to the heap and erases the secrets in the initial block. `getenv` returns the same values.
///
/// # Safety
/// Call it at most once, before any other thread starts and before the environment is changed.
#[expect(unsafe_code, reason = "no library gives access to the initial environment block")]
pub unsafe fn erase_initial_secrets() {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let mut block = Vec::new();
    // SAFETY: `environ` is a null-terminated array of writable C strings, and no other thread uses it. Each entry is
    // pointed at a leaked copy, so the slice is the only reference to the original string.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            let copy = CStr::from_ptr(*entry).to_owned();
            let original = std::slice::from_raw_parts_mut((*entry).cast::<u8>(), copy.count_bytes());
            *entry = copy.into_raw();
            if let Some(equals) = memchr::memchr(b'=', original) {
                let (name, value) = original.split_at_mut(equals);
                block.push((OsStr::from_bytes(name).to_string_lossy().into_owned(), &mut value[1..]));
            }
            entry = entry.add(1);
        }
    }
    *lock(&INITIAL_BLOCK) = block;
    let key_names = key_variables();
    erase_initial_values(|name, value| {
        key_names.iter().any(|key_name| key_name == name) || !variables::find_secrets(name, value).is_empty()
    });
}

fn erase_initial_values(is_secret: impl Fn(&str, &str) -> bool) {
    for (name, value) in lock(&INITIAL_BLOCK).iter_mut() {
        if is_secret(name, &String::from_utf8_lossy(value)) {
            value.fill(0);
        }
    }
}
