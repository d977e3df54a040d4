//! Bayplan's hierarchy: cluster → partition → application → the leaves.
//!
//! Nothing is locked under a leaf, so one queue or node is locked at a time, and never two applications.

crate::hierarchy! {
    [
        /// The set of partitions.
        pub Cluster,
    ],
    [
        /// A partition's tables. Lower locks may be taken under its read lock, but not its write lock.
        pub Partition: leaf_when_exclusive,
    ],
    [
        /// One application.
        pub Application,
    ],
    [
        /// One queue; a leaf.
        pub Queue,
        /// One node; a leaf.
        pub Node,
        /// One pod's allocation; a leaf.
        pub Allocation,
        /// One user's or group's usage; a leaf.
        pub Tracker,
        /// Small state outside the core objects; a leaf.
        pub Leaf,
    ],
}
