//! Ranked locks whose order the compiler checks, with deadlock detection.
//!
//! Every lock belongs to a [`Class`], and the classes form a [`hierarchy!`]; Bayplan's is in [`rank`].
//! Taking a lock borrows a [`Token`] of a higher rank for as long as the guard lives, and the guard
//! hands out the token for the ranks below. Locks are therefore taken downward, one of a rank at a time.
//!
//! ```
//! use bayplan_locking::{Mutex, RwLock, Token, rank};
//!
//! let application = RwLock::<rank::Application, _>::new(vec![2, 3]);
//! let queue = Mutex::<rank::Queue, _>::new(0);
//!
//! let mut root = Token::root();
//! let mut guard = application.read(&mut root);
//! let (sizes, token) = guard.split();
//! *queue.lock(token) += sizes.iter().sum::<i32>();
//! assert_eq!(*queue.lock(token), 5);
//! ```
//!
//! Types cannot see a second root token on one thread, or a lock that is held for too long. The
//! [`detector`] finds those at run time.
//!
//! # Features
//!
//! `strict` turns detection on by default and makes a report panic. Enable it in `[dev-dependencies]`, so
//! that a mistake fails the test that makes it.

#![expect(clippy::disallowed_types, reason = "the ranked locks are built from raw ones")]

pub mod detector;
mod hierarchy;
mod mutex;
pub mod rank;
mod rw_lock;
mod token;

pub use hierarchy::{Below, Class, ClassInfo, NestsWhenExclusive};
pub use mutex::{Mutex, MutexGuard};
pub use rw_lock::{ReadGuard, RwLock, WriteGuard};
pub use token::{Root, Token};
