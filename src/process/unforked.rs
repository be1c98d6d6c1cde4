//! Starting a program with `posix_spawn`, whose cost does not grow with this process's memory as that of `fork` does.
//! The standard library uses it only for a child that needs neither a session nor further descriptors.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, c_char, c_int, c_short};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::LazyLock;
use std::{iter, mem, ptr};

use rustix::process::Pid;

use super::family;

const FLAGS: c_short = libc::POSIX_SPAWN_SETSID | libc::POSIX_SPAWN_SETSIGDEF as c_short;

type AddChdir = unsafe extern "C" fn(*mut libc::posix_spawn_file_actions_t, *const c_char) -> c_int;

/// Looked up, since glibc has it only from 2.29, which also has all else that is used here.
#[expect(unsafe_code, reason = "stable Rust has no weak linking")]
// SAFETY: the symbol is null or a function of this type.
static ADD_CHDIR: LazyLock<Option<AddChdir>> = LazyLock::new(|| unsafe {
    mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"posix_spawn_file_actions_addchdir_np".as_ptr()))
});

fn environment(command: &Command) -> io::Result<Vec<CString>> {
    let mut all: BTreeMap<_, _> = std::env::vars_os().map(|(name, value)| (name, Some(value))).collect();
    all.extend(command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))));
    let set = all.iter().filter_map(|(name, value)| Some([name.as_bytes(), value.as_ref()?.as_bytes()].join(&b'=')));
    set.map(|variable| Ok(CString::new(variable)?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// None where it would not do as `Command` does: `posix_spawnp` searches this process's `PATH`, not the child's.
pub(super) fn start(command: &Command, streams: &[OwnedFd], inherited: &[OwnedFd]) -> Option<io::Result<Pid>> {
    let add_chdir = ADD_CHDIR.filter(|_| command.get_envs().all(|(name, _)| name != "PATH"))?;
    Some(spawn(command, streams, inherited, add_chdir))
}

#[expect(unsafe_code, reason = "no library sets both the session and the directory")]
fn spawn(command: &Command, streams: &[OwnedFd], inherited: &[OwnedFd], add_chdir: AddChdir) -> io::Result<Pid> {
    let c_string = |word: &OsStr| CString::new(word.as_bytes());
    let words: Vec<_> =
        iter::once(command.get_program()).chain(command.get_args()).map(c_string).collect::<Result<_, _>>()?;
    let dir = c_string(command.get_current_dir().map_or(".".as_ref(), AsRef::as_ref))?;
    let variables = environment(command)?;
    let (argv, envp, mut pid) = (pointers(&words), pointers(&variables), 0);
    // A descriptor that is copied onto itself stays open across exec.
    let kept = inherited.iter().map(|fd| (fd.as_raw_fd(), fd.as_raw_fd()));
    let mut copies = streams.iter().map(AsRawFd::as_raw_fd).zip(0..).chain(kept);
    // SAFETY: the three structures are plain data, set up before use and not moved. Both lists end in a null pointer, and
    // they and their strings outlive the call.
    unsafe {
        let (mut actions, mut attributes, mut signals) = (mem::zeroed(), mem::zeroed(), mem::zeroed());
        check(libc::posix_spawnattr_init(&mut attributes))?;
        check(libc::posix_spawn_file_actions_init(&mut actions))?;
        let mut spawn = || {
            // Rust programs ignore SIGPIPE, and a pipeline's writer must not.
            libc::sigemptyset(&mut signals);
            libc::sigaddset(&mut signals, libc::SIGPIPE);
            check(libc::posix_spawnattr_setsigdefault(&mut attributes, &signals))?;
            check(libc::posix_spawnattr_setflags(&mut attributes, FLAGS))?;
            copies.try_for_each(|(from, to)| check(libc::posix_spawn_file_actions_adddup2(&mut actions, from, to)))?;
            check(add_chdir(&mut actions, dir.as_ptr()))?;
            check(libc::posix_spawnp(&mut pid, argv[0], &actions, &attributes, argv.as_ptr(), envp.as_ptr()))
        };
        let spawned = spawn();
        libc::posix_spawn_file_actions_destroy(&mut actions);
        libc::posix_spawnattr_destroy(&mut attributes);
        spawned?;
    }
    family::pid(Some(pid.cast_unsigned()))
}
