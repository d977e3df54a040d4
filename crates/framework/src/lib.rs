//! The plugin API of the Bayplan scheduler, and the engine that runs plugins over columns of nodes.
