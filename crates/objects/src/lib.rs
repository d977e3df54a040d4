//! The scheduler's shared objects: partitions, queues, applications, nodes and allocations.
