//! Locking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A lock that cannot fail. A panic ends the program, so no poisoned value is used for more than leaving.
pub trait Locked<T> {
    fn locked(&self) -> MutexGuard<'_, T>;
}

impl<T> Locked<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
