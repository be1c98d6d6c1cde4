use std::sync::{Mutex, MutexGuard, PoisonError};

/// A tool's panic is caught and reported, so it must not make a lock unusable for the rest of the conversation.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
