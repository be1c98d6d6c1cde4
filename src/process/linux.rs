//! The Landlock rules and seccomp filters. They are built here and applied in the child.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::confine::Restrict;

/// `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr`, which have these numbers on every architecture.
const NEWER_METADATA_CALLS: [i64; 4] = [452, 463, 466, 469];
#[cfg(target_arch = "x86_64")]
const OLDER_METADATA_CALLS: &[i64] =
    &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_METADATA_CALLS: &[i64] = &[];

pub fn has_landlock() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok()
        && required.handle_access(AccessFs::WriteFile).and_then(Ruleset::create).is_ok()
}

/// No sockets, and no writes but to `temp` and `/dev/null`.
pub fn read_only(temp: &Path) -> io::Result<Restrict> {
    let writes = AccessFs::from_write(ABI::V3);
    let ruleset = || {
        Ruleset::default()
            .handle_access(writes)?
            .scope(Scope::Signal)?
            .create()?
            .add_rules(path_beneath_rules([temp, Path::new("/dev/null")], writes))
    };
    let mut ruleset = Some(ruleset().map_err(io::Error::other)?);
    // Landlock does not govern a file's metadata, nor `truncate` before Linux 6.2.
    let calls = [
        libc::SYS_socket,
        libc::SYS_truncate,
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        libc::SYS_fchown,
        libc::SYS_fchownat,
        libc::SYS_utimensat,
        libc::SYS_setxattr,
        libc::SYS_lsetxattr,
        libc::SYS_fsetxattr,
        libc::SYS_removexattr,
        libc::SYS_lremovexattr,
        libc::SYS_fremovexattr,
    ];
    let mut filter =
        refuse(calls.iter().chain(&NEWER_METADATA_CALLS).chain(OLDER_METADATA_CALLS).map(|call| (*call, Vec::new())))?;
    Ok(Box::new(move || {
        let status = ruleset.take().and_then(|ruleset| ruleset.restrict_self().ok());
        if status.is_none_or(|status| status.ruleset == RulesetStatus::NotEnforced) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        filter()
    }))
}

/// bubblewrap takes the network away, but a read-only mount still leads to sockets such as Docker's.
pub fn sandbox() -> io::Result<Restrict> {
    let of_family = |family: i32| {
        SeccompRule::new(vec![SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            family.cast_unsigned().into(),
        )?])
    };
    let rules = [libc::AF_UNIX, libc::AF_VSOCK]
        .map(of_family)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(io::Error::other)?;
    refuse([(libc::SYS_socket, rules)])
}

fn refuse(calls: impl IntoIterator<Item = (i64, Vec<SeccompRule>)>) -> io::Result<Restrict> {
    // io_uring can do all of these without their system calls.
    let mut calls: BTreeMap<_, _> = calls.into_iter().chain([(libc::SYS_io_uring_setup, Vec::new())]).collect();
    if cfg!(target_arch = "x86_64") {
        // The x32 interface reaches the same calls under other numbers.
        calls.extend(calls.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let errno = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let build =
        || SeccompFilter::new(calls, SeccompAction::Allow, errno, std::env::consts::ARCH.try_into()?)?.try_into();
    let program: BpfProgram = build().map_err(io::Error::other)?;
    Ok(Box::new(move || seccompiler::apply_filter(&program).map_err(|_| io::ErrorKind::PermissionDenied.into())))
}
