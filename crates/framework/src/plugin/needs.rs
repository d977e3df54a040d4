use crate::model::{AnyExtractor, Watch};
use crate::profile::Problem;
use crate::snapshot::IndexKind;

/// What the enabled plugins need from the code that reads the cluster.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// To be run on every pod.
    pub pod_extractors: Vec<AnyExtractor>,
    /// To be run on every node.
    pub node_extractors: Vec<AnyExtractor>,
    /// Further resources to keep in the snapshot.
    pub watches: Vec<Watch>,
    pub(crate) indexes: Vec<IndexKind>,
}

impl Needs {
    pub(crate) fn merge(&mut self, other: Self) -> Result<(), Problem> {
        for (extractors, others) in [
            (&mut self.pod_extractors, other.pod_extractors),
            (&mut self.node_extractors, other.node_extractors),
        ] {
            for extractor in others {
                if !extractors.contains(&extractor) {
                    extractors.push(extractor);
                }
            }
        }
        self.indexes.extend(other.indexes);
        for watch in other.watches {
            match self.watches.iter().find(|known| known.stored_as() == watch.stored_as()) {
                None => self.watches.push(watch),
                Some(known) if (known.api_version(), known.kind()) == (watch.api_version(), watch.kind()) => {
                }
                Some(_) => return Err(Problem::WatchTypeTaken),
            }
        }
        Ok(())
    }
}
