//! The ranked locks and their detector, through the public interface.

#![allow(clippy::unwrap_used)]

mod detector;
mod environment;
mod locks;

#[test]
fn a_wrong_order_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
