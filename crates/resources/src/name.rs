use std::fmt;

use crate::text::Text;

const DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
const CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
/// Kubernetes' limit on the part of a qualified name before the slash.
const LONGEST_DOMAIN: usize = 253;
/// Its limit on the part after the slash.
const LONGEST_NAME: usize = 63;

/// The name of a resource, such as `cpu` or `nvidia.com/gpu`. Cheap to clone.
///
/// Names sort as `cpu`, `memory`, `ephemeral-storage`, `pods`, then the others by their text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceName(Repr);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Repr {
    Cpu,
    Memory,
    EphemeralStorage,
    Pods,
    Other(Text),
}

const _: () = assert!(size_of::<ResourceName>() <= 16);

impl ResourceName {
    /// `cpu`, counted in millicores.
    pub const CPU: Self = Self(Repr::Cpu);
    /// `memory`, counted in bytes.
    pub const MEMORY: Self = Self(Repr::Memory);
    /// `ephemeral-storage`, counted in bytes.
    pub const EPHEMERAL_STORAGE: Self = Self(Repr::EphemeralStorage);
    /// `pods`, the number of pods.
    pub const PODS: Self = Self(Repr::Pods);

    /// The name with this text. Any text is a name; the four well-known ones do not allocate.
    pub fn new(name: &str) -> Self {
        match name {
            "cpu" => Self::CPU,
            "memory" => Self::MEMORY,
            "ephemeral-storage" => Self::EPHEMERAL_STORAGE,
            "pods" => Self::PODS,
            _ => Self(Repr::Other(Text::new(name))),
        }
    }

    /// The devices of a class, under the name that a Kubernetes quota gives them. They are counted in
    /// thousandths, since pods may share one.
    pub fn device_class(class: &str) -> Self {
        Self::new(&[class, DEVICE_CLASS].concat())
    }

    /// Whether this stands for the devices of a [class](Self::device_class).
    pub fn is_device_class(&self) -> bool {
        matches!(&self.0, Repr::Other(name) if name.ends_with(DEVICE_CLASS))
    }

    /// The name by which a container can request whole devices of any class.
    pub fn implicit_for_class(class: &str) -> Self {
        Self::new(&[CLASS_PREFIX, class].concat())
    }

    /// Whether this is the [implicit name](Self::implicit_for_class) of a class.
    pub fn is_implicit_for_class(&self) -> bool {
        matches!(&self.0, Repr::Other(name) if name.starts_with(CLASS_PREFIX))
    }

    /// Whether its unit is a thousandth: of a core, or of a device.
    pub fn counts_thousandths(&self) -> bool {
        *self == Self::CPU || self.is_device_class()
    }

    /// The name as Kubernetes spells it.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Repr::Cpu => "cpu",
            Repr::Memory => "memory",
            Repr::EphemeralStorage => "ephemeral-storage",
            Repr::Pods => "pods",
            Repr::Other(name) => name,
        }
    }

    /// Whether this is an extended resource: a well-formed `domain/name` outside `kubernetes.io`.
    pub fn is_extended(&self) -> bool {
        // A quota names the resource as `requests.domain/name`, which must be well-formed too.
        const QUOTA_PREFIX: &str = "requests.";
        let Some((domain, name)) = self.as_str().split_once('/') else { return false };
        !self.is_in_kubernetes_domain()
            && !domain.starts_with(QUOTA_PREFIX)
            && QUOTA_PREFIX.len() + domain.len() <= LONGEST_DOMAIN
            && domain.split('.').all(|label| is_word(label, |c| matches!(c, 'a'..='z' | '0'..='9' | '-')))
            && name.len() <= LONGEST_NAME
            && is_word(name, |c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
    }

    /// Whether this is a size of huge page, such as `hugepages-2Mi`.
    pub fn is_huge_pages(&self) -> bool {
        self.as_str().starts_with("hugepages-")
    }

    /// Whether kube-scheduler counts this resource beside the four well-known ones. It ignores all others.
    pub fn is_scalar(&self) -> bool {
        self.is_extended()
            || self.is_huge_pages()
            || self.is_in_kubernetes_domain()
            || self.as_str().starts_with("attachable-volumes-")
    }

    pub(crate) fn counts_bytes(&self) -> bool {
        matches!(self.0, Repr::Memory | Repr::EphemeralStorage) || self.is_huge_pages()
    }

    fn is_in_kubernetes_domain(&self) -> bool {
        self.as_str().contains("kubernetes.io/")
    }
}

/// Whether `text` holds only allowed characters, and starts and ends with a letter or digit.
fn is_word(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric) && text.ends_with(alphanumeric) && text.chars().all(allowed)
}

impl From<&str> for ResourceName {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
