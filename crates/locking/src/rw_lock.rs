//! The ranked reader-writer lock.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use crate::{
    Below, Class, NestsWhenExclusive, Token,
    detector::{self, Access, HeldLock},
};

/// A reader-writer lock of class `C`, as small as a bare one. A panic does not poison it.
pub struct RwLock<C, T> {
    raw: parking_lot::RwLock<T>,
    class: PhantomData<fn() -> C>,
}

impl<C: Class, T> RwLock<C, T> {
    /// An unlocked lock around `value`.
    pub const fn new(value: T) -> Self {
        Self { raw: parking_lot::RwLock::new(value), class: PhantomData }
    }

    /// Waits for shared access. The token stays borrowed until the guard is dropped.
    #[inline]
    #[track_caller]
    pub fn read<'a, Level>(&'a self, _above: &'a mut Token<Level>) -> ReadGuard<'a, C, T>
    where
        C: Below<Level>,
    {
        let (held, data) = detector::acquire(
            &self.raw,
            C::INFO,
            Access::Shared,
            parking_lot::RwLock::read,
            parking_lot::RwLock::try_read_for,
        );
        ReadGuard { _held: held, data, token: Token::new() }
    }

    /// Waits for exclusive access. The token stays borrowed until the guard is dropped.
    #[inline]
    #[track_caller]
    pub fn write<'a, Level>(&'a self, _above: &'a mut Token<Level>) -> WriteGuard<'a, C, T>
    where
        C: Below<Level>,
    {
        let (held, data) = detector::acquire(
            &self.raw,
            C::INFO,
            Access::Exclusive,
            parking_lot::RwLock::write,
            parking_lot::RwLock::try_write_for,
        );
        WriteGuard { _held: held, data, token: Token::new() }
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

impl<C: Class, T: Default> Default for RwLock<C, T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// Shows the class alone, and so takes no lock.
impl<C: Class, T> fmt::Debug for RwLock<C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RwLock<{}>", C::INFO.name)
    }
}

/// Holds an [`RwLock`] for reading until dropped. It is not `Send`.
#[must_use = "the lock is released when the guard is dropped"]
pub struct ReadGuard<'a, C, T> {
    _held: Option<HeldLock>,
    data: parking_lot::RwLockReadGuard<'a, T>,
    token: Token<C>,
}

impl<C, T> ReadGuard<'_, C, T> {
    /// The data, and the token for locks of lower ranks.
    pub fn split(&mut self) -> (&T, &mut Token<C>) {
        (&self.data, &mut self.token)
    }
}

impl<C, T> Deref for ReadGuard<'_, C, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<C, T: fmt::Debug> fmt::Debug for ReadGuard<'_, C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.data.fmt(f)
    }
}

/// Holds an [`RwLock`] for writing until dropped. It is not `Send`.
#[must_use = "the lock is released when the guard is dropped"]
pub struct WriteGuard<'a, C, T> {
    _held: Option<HeldLock>,
    data: parking_lot::RwLockWriteGuard<'a, T>,
    token: Token<C>,
}

impl<C, T> WriteGuard<'_, C, T> {
    /// The data, and the token for locks of lower ranks.
    pub fn split(&mut self) -> (&mut T, &mut Token<C>)
    where
        C: NestsWhenExclusive,
    {
        (&mut self.data, &mut self.token)
    }
}

impl<C, T> Deref for WriteGuard<'_, C, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<C, T> DerefMut for WriteGuard<'_, C, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

impl<C, T: fmt::Debug> fmt::Debug for WriteGuard<'_, C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.data.fmt(f)
    }
}
