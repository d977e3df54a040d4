//! Has the code in the guide to plugins compiled and run. The example itself is in `main.rs`.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/plugins.md")]
struct Guide;
