//! Reads the records of format version 1, which lack owners, extended attributes and attribution.

use std::ffi::OsString;
use std::time::SystemTime;

use serde::Deserialize;

use super::baseline::{Known, Running};
use super::node::{Change, Doubt, Node};

pub const HEADER: &[u8] = b"triptych undo 1\n";

#[derive(Deserialize)]
pub struct ChangeV1 {
    path: OsString,
    before: Node,
    after: Node,
    in_place: bool,
    doubt: Option<Doubt>,
}

impl From<ChangeV1> for Change {
    fn from(ChangeV1 { path, before, after, in_place, doubt }: ChangeV1) -> Self {
        Self { in_place, doubt, ..Self::new(path, before, after) }
    }
}

#[derive(Deserialize)]
pub struct KnownV1 {
    node: Node,
    id: u64,
    stamp: Option<u64>,
}

impl From<KnownV1> for Known {
    fn from(KnownV1 { node, id, stamp }: KnownV1) -> Self {
        Self { node, id, stamp, attributes: None }
    }
}

#[derive(Deserialize)]
pub struct RunningV1 {
    conversation: OsString,
    workspace: OsString,
    call: String,
    began: SystemTime,
    index_bytes: u64,
}

impl From<RunningV1> for Running {
    fn from(RunningV1 { conversation, workspace, call, began, index_bytes }: RunningV1) -> Self {
        Self { conversation, workspace, call, began, index_bytes, expectation: None }
    }
}
