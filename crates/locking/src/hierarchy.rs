//! Lock classes and the order between them.

/// A kind of lock with a place in a hierarchy. Declare classes with [`hierarchy!`](crate::hierarchy!).
pub trait Class: 'static {
    /// The class as the detector sees it.
    const INFO: &'static ClassInfo;
}

/// A lock of this class may be taken with a token of `Level`.
#[diagnostic::on_unimplemented(
    message = "a lock of class `{Self}` cannot be taken under `{Level}`",
    label = "this token is not of a higher rank",
    note = "locks are taken downward only: release the held lock first"
)]
pub trait Below<Level>: Class {}

/// Lower locks may be taken while a lock of this class is held for writing, and not only for reading.
#[diagnostic::on_unimplemented(
    message = "nothing may be locked while a lock of class `{Self}` is held for writing",
    note = "copy out what is needed and release the lock, or take it for reading"
)]
pub trait NestsWhenExclusive: Class {}

/// What the detector knows of a [`Class`].
#[derive(Debug, PartialEq, Eq)]
pub struct ClassInfo {
    pub(crate) name: &'static str,
    hierarchy: &'static str,
    depth: u32,
    pub(crate) nests_when_exclusive: bool,
}

impl ClassInfo {
    #[doc(hidden)]
    pub const fn new(
        name: &'static str,
        hierarchy: &'static str,
        depth: u32,
        nests_when_exclusive: bool,
    ) -> Self {
        Self { name, hierarchy, depth, nests_when_exclusive }
    }

    /// The name that the class was declared with.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// What [`Below`] says, checked at run time.
    pub(crate) fn is_below(&self, other: &Self) -> bool {
        self.depth > other.depth && self.hierarchy == other.hierarchy
    }
}

/// Declares lock classes, one bracket for each rank, from the highest to the lowest.
///
/// Classes of one rank never nest, and neither do classes of different hierarchies. Under a class marked
/// `leaf_when_exclusive`, lower locks may be taken only while it is held for reading.
///
/// ```
/// use bayplan_locking::{Mutex, RwLock, Token, hierarchy};
///
/// hierarchy! {
///     [Bank: leaf_when_exclusive],
///     [Account, Journal],
/// }
///
/// let bank = RwLock::<Bank, _>::new(vec![Mutex::<Account, _>::new(10)]);
/// let mut root = Token::root();
/// let mut guard = bank.read(&mut root);
/// let (accounts, token) = guard.split();
/// assert_eq!(*accounts[0].lock(token), 10);
/// ```
#[macro_export]
macro_rules! hierarchy {
    ($([$($rank:tt)+]),+ $(,)?) => {
        $crate::hierarchy!(@ranks 0, [$crate::Root], $([$($rank)+])+);
    };

    (@ranks $depth:expr, $above:tt,) => {};
    (@ranks $depth:expr, $above:tt,
        [$($(#[$meta:meta])* $vis:vis $class:ident $(: $mark:ident)?),+ $(,)?] $($lower:tt)*
    ) => {
        $(
            $(#[$meta])*
            #[derive(Debug)]
            $vis enum $class {}
            $crate::hierarchy!(@class $class, $depth, $($mark)?);
            $crate::hierarchy!(@below $class, $above);
        )+
        $crate::hierarchy!(@descend $depth, $above, [$($class),+], $($lower)*);
    };
    (@descend $depth:expr, [$($above:ty),+], [$($class:ty),+], $($lower:tt)*) => {
        $crate::hierarchy!(@ranks $depth + 1, [$($above,)+ $($class),+], $($lower)*);
    };

    (@below $class:ident, [$($above:ty),+]) => {
        $(impl $crate::Below<$above> for $class {})+
    };
    (@class $class:ident, $depth:expr,) => {
        impl $crate::NestsWhenExclusive for $class {}
        $crate::hierarchy!(@info $class, $depth, true);
    };
    (@class $class:ident, $depth:expr, leaf_when_exclusive) => {
        $crate::hierarchy!(@info $class, $depth, false);
    };
    (@info $class:ident, $depth:expr, $nests:literal) => {
        impl $crate::Class for $class {
            // A hierarchy is known by the place of its declaration.
            const INFO: &'static $crate::ClassInfo = &$crate::ClassInfo::new(
                stringify!($class),
                concat!(module_path!(), ":", line!(), ":", column!()),
                $depth,
                $nests,
            );
        }
    };
}
