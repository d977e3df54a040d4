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
    /// What the taint's value must be above or below.
    pub threshold: Option<Threshold>,
}

impl Toleration {
    /// Tolerates the taints that agree with every part given.
    pub fn new(key: Option<Name>, value: Option<Name>, effect: Option<TaintEffect>) -> Self {
        Self { key, value, effect, threshold: None }
    }

    /// Whether it covers `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.threshold.is_none_or(|threshold| threshold.is_passed_by(&taint.value))
    }
}

/// A toleration's condition on a taint's value. A value that is not [a number](Self::number) never meets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Threshold {
    /// The operator `Gt`: the taint's value is greater than this.
    Above(i64),
    /// The operator `Lt`: the taint's value is less than this.
    Below(i64),
}

impl Threshold {
    /// Reads a value as Kubernetes does: a decimal integer of 64 bits, with no plus sign or leading zero.
    pub fn number(text: &str) -> Option<i64> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        text.parse().ok().filter(|_| text == "0" || !digits.starts_with(['0', '+']))
    }

    fn is_passed_by(self, value: &str) -> bool {
        Self::number(value).is_some_and(|value| match self {
            Self::Above(limit) => value > limit,
            Self::Below(limit) => value < limit,
        })
    }
}
