//! Volcano's description of the network.

use super::{LabelSelector, Meta, Resource, Text};

lenient_structs! {
    /// A domain of the network.
    struct HyperNode {
        metadata: Meta,
        spec: HyperNodeSpec,
    }

    /// How wide a domain is, and what is in it.
    struct HyperNodeSpec {
        tier: i64,
        tier_name: Text,
        members: Vec<HyperNodeMember>,
    }

    /// Some nodes, or a narrower domain.
    struct HyperNodeMember {
        r#type: MemberType,
        selector: MemberSelector,
    }

    /// It has one of the three.
    struct MemberSelector {
        exact_match: Option<ExactMatch>,
        regex_match: Option<RegexMatch>,
        label_match: Option<LabelSelector>,
    }

    /// Selects the member of this name.
    struct ExactMatch {
        name: Text,
    }

    /// Selects the nodes in whose name the pattern is found.
    struct RegexMatch {
        pattern: Text,
    }
}

open_enums! {
    /// What a member of a `HyperNode` is.
    enum MemberType {
        Node = "Node",
        HyperNode = "HyperNode",
    }
}

impl Resource for HyperNode {
    const GROUP: &str = "topology.volcano.sh";
    const VERSION: &str = "v1alpha1";
    const KIND: &str = "HyperNode";
    const PLURAL: &str = "hypernodes";

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
