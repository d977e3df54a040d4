//! Priority classes.

use super::Meta;

lenient_structs! {
    /// A `PriorityClass`. A pod carries its class's value itself, but a group only the name.
    struct PriorityClass {
        metadata: Meta,
        value: i32,
    }
}
