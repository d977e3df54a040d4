//! The proof of how far down a hierarchy a thread is.

use std::{any::type_name, fmt, marker::PhantomData};

/// The level above every class, where no lock is held.
#[derive(Debug)]
pub enum Root {}

/// Permission to take one lock of a class below `Level`. It has no size and stays on its thread.
pub struct Token<Level>(PhantomData<*const Level>);

impl Token<Root> {
    /// The token for the first lock. Call it only where the thread holds no ranked lock; the detector checks that.
    pub const fn root() -> Self {
        Self::new()
    }
}

impl<Level> Token<Level> {
    pub(crate) const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<Level> fmt::Debug for Token<Level> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token<{}>", type_name::<Level>())
    }
}
