//! Pods, nodes and the other things that a decision reads, in compact, already parsed form.

mod affinity;
pub(crate) mod claim;
pub(crate) mod extract;
pub(crate) mod intern;
mod labels;
mod name;
mod node;
mod object;
mod pod;
mod requests;
mod selector_index;

mod taint;

pub use affinity::{
    Enforcement, NameRequirement, NodeAffinity, NodeSelectorTerm, PodAffinity, PodAffinityTerm,
    SpreadConstraint, Weighted,
};
pub use claim::Claim;
pub use extract::{AnyExtractor, ExtractError, Extracted, Extractor};
pub use labels::{LabelSelector, Labels, Operator, Requirement};
pub use name::{Name, Uid};
pub use node::{Image, Node};
pub use object::{
    AnyObject, Controller, ControllerKind, ControllerRef, DisruptionBudget, Namespace, Object, ObjectKey,
    ObjectKind, ObjectUpdate, Service, Watch,
};
pub use pod::{EquivalenceKey, HostPort, Lifecycle, Pod, PodSpec, PreemptionPolicy, Protocol, Shape};
pub use requests::Requests;
pub use selector_index::SelectorIndex;

pub use taint::{Taint, TaintEffect, Threshold, Toleration};
