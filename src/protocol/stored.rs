//! Records that can leave memory and be read again, so that a conversation's length costs only an index.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Record;

/// The transcript that records are read from again.
pub trait Archive: Debug + Send + Sync {
    /// None if that part of it is damaged.
    fn record(&self, bytes: Range<u64>) -> Option<Record>;
}

/// Where a record lies in its transcript.
#[derive(Clone, Debug)]
pub struct Location {
    pub archive: Arc<dyn Archive>,
    pub bytes: Range<u64>,
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

#[derive(Clone, Debug)]
pub struct Stored {
    id: u64,
    place: Option<Location>,
    record: OnceLock<Option<Arc<Record>>>,
}

impl Stored {
    pub fn new(record: &Arc<Record>) -> Self {
        Self { id: record.id, place: record.place.clone(), record: Some(record.clone()).into() }
    }

    /// The same, not in memory. A record that could not be saved stays.
    #[must_use]
    pub fn released(&self) -> Self {
        let record = if self.place.is_some() { OnceLock::new() } else { self.record.clone() };
        Self { id: self.id, place: self.place.clone(), record }
    }

    pub fn can_be_released(&self) -> bool {
        self.place.is_some() && self.record.get().is_some()
    }

    /// It may read the transcript. None if that fails, or has something else there by now.
    pub fn get(&self) -> Option<&Arc<Record>> {
        let read = || {
            let place = self.place.as_ref()?;
            place.archive.record(place.bytes.clone()).filter(|record| record.id == self.id).map(Arc::new)
        };
        self.record.get_or_init(read).as_ref()
    }
}
