use super::Name;

/// What a taint does to the pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaintEffect {
    /// They are not placed on the node.
    NoSchedule,
    /// The node scores lower for them.
    PreferNoSchedule,
    /// They are not placed on the node, and Kubernetes evicts those already there.
    NoExecute,
}

/// A mark on a node that repels pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Taint {
    /// The key.
    pub key: Name,
    /// The value; may be empty.
    pub value: Name,
    /// What it does.
    pub effect: TaintEffect,
}

impl Taint {
    /// The taint `key=value:effect`.
    pub fn new(key: impl Into<Name>, value: impl Into<Name>, effect: TaintEffect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    /// The taint that stands for a node's being cordoned. A pod that tolerates it may go there all the same.
    pub fn cordon() -> Self {
        Self::new("node.kubernetes.io/unschedulable", "", TaintEffect::NoSchedule)
    }

    /// Whether it rules the node out, rather than lowering its score.
    pub fn is_hard(&self) -> bool {
        self.effect != TaintEffect::PreferNoSchedule
    }

    /// Whether any of `tolerations` covers it.
    pub fn is_tolerated_by(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }
}

/// Lets a pod ignore some taints. A part that is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Toleration {
    /// The taint's key.
    pub key: Option<Name>,
    /// The taint's value.
    pub value: Option<Name>,
    /// The taint's effect.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    /// Tolerates the taints that agree with every part given.
    pub fn new(key: Option<Name>, value: Option<Name>, effect: Option<TaintEffect>) -> Self {
        Self { key, value, effect }
    }

    /// Whether it covers `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}
