//! The ranked mutex.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use crate::{
    Below, Class, NestsWhenExclusive, Token,
    detector::{self, Access, HeldLock},
};

/// A mutex of class `C`, as small as a bare one. A panic does not poison it.
pub struct Mutex<C, T> {
    raw: parking_lot::Mutex<T>,
    class: PhantomData<fn() -> C>,
}

impl<C: Class, T> Mutex<C, T> {
    /// An unlocked mutex around `value`.
    pub const fn new(value: T) -> Self {
        Self { raw: parking_lot::Mutex::new(value), class: PhantomData }
    }

    /// Waits for the lock. The token stays borrowed until the guard is dropped.
    #[inline]
    #[track_caller]
    pub fn lock<'a, Level>(&'a self, _above: &'a mut Token<Level>) -> MutexGuard<'a, C, T>
    where
        C: Below<Level>,
    {
        let (held, data) = detector::acquire(
            &self.raw,
            C::INFO,
            Access::Exclusive,
            parking_lot::Mutex::lock,
            parking_lot::Mutex::try_lock_for,
        );
        MutexGuard { _held: held, data, token: Token::new() }
    }

    /// The value, with no locking, since nobody else can reach it.
    pub fn get_mut(&mut self) -> &mut T {
        self.raw.get_mut()
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.raw.into_inner()
    }
}

impl<C: Class, T: Default> Default for Mutex<C, T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// Shows the class alone, and so takes no lock.
impl<C: Class, T> fmt::Debug for Mutex<C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mutex<{}>", C::INFO.name)
    }
}

/// Holds a [`Mutex`] until dropped. It is not `Send`.
#[must_use = "the lock is released when the guard is dropped"]
pub struct MutexGuard<'a, C, T> {
    _held: Option<HeldLock>,
    data: parking_lot::MutexGuard<'a, T>,
    token: Token<C>,
}

impl<C, T> MutexGuard<'_, C, T> {
    /// The data, and the token for locks of lower ranks.
    pub fn split(&mut self) -> (&mut T, &mut Token<C>)
    where
        C: NestsWhenExclusive,
    {
        (&mut self.data, &mut self.token)
    }
}

impl<C, T> Deref for MutexGuard<'_, C, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<C, T> DerefMut for MutexGuard<'_, C, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

impl<C, T: fmt::Debug> fmt::Debug for MutexGuard<'_, C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.data.fmt(f)
    }
}
