use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};

/// A pod's size, in the three forms that kube-scheduler's plugins use. Each counts one `pods`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requests {
    pub(crate) actual: Arc<Amount>,
    pub(crate) padded: Arc<Amount>,
    pub(crate) scored: Arc<Amount>,
    pub(crate) charged: Arc<Amount>,
}

impl Requests {
    /// The millicores that scoring assumes of a container that requests no CPU.
    pub const ASSUMED_CPU: u128 = 100;
    /// The bytes that scoring assumes of a container that requests no memory.
    pub const ASSUMED_MEMORY: u128 = 200 << 20;

    /// A size whose three forms are given apart; see the getters.
    pub fn new(actual: Amount, padded: Amount, scored: Amount) -> Self {
        let share = |mut amount: Amount, like: Option<&Arc<Amount>>| {
            amount.set(ResourceName::PODS, 1);
            like.filter(|like| ***like == amount).cloned().unwrap_or_else(|| Arc::new(amount))
        };
        let actual = share(actual, None);
        let padded = share(padded, Some(&actual));
        let scored = share(scored, Some(&padded));
        Self { charged: Arc::clone(&actual), actual, padded, scored }
    }

    /// The same size with other devices: those that it is `certain` to take on its node, and the most that it may
    /// be given anywhere. The two differ while its claims leave a choice.
    pub fn with_devices(&self, certain: &Amount, at_most: &Amount) -> Self {
        let with = |size: &Amount, devices: &Amount| {
            let mut size = size.clone();
            size.retain(|name| !name.is_device_class());
            &size + devices
        };
        let mut requests =
            Self::new(with(&self.actual, certain), with(&self.padded, certain), with(&self.scored, certain));
        if at_most != certain {
            requests.charged = Arc::new(with(&self.actual, at_most));
        }
        requests
    }

    /// What counts against the pod's queue. It is [`actual`](Self::actual) but for devices.
    pub fn charged(&self) -> &Arc<Amount> {
        &self.charged
    }

    /// What the pod takes from a node.
    pub fn actual(&self) -> &Arc<Amount> {
        &self.actual
    }

    /// What a placed pod counts for when nodes are scored: unstated CPU and memory are assumed.
    pub fn padded(&self) -> &Amount {
        &self.padded
    }

    /// What the pod being placed counts for when nodes are scored: padded, with pod-level requests
    /// left out, as kube-scheduler does.
    pub fn scored(&self) -> &Amount {
        &self.scored
    }
}

/// The size of a pod with one container.
impl From<Amount> for Requests {
    fn from(actual: Amount) -> Self {
        let mut padded = actual.clone();
        for (name, assumed) in
            [(ResourceName::CPU, Self::ASSUMED_CPU), (ResourceName::MEMORY, Self::ASSUMED_MEMORY)]
        {
            if padded.get(&name) == 0 {
                padded.set(name, assumed);
            }
        }
        Self::new(actual, padded.clone(), padded)
    }
}

impl Default for Requests {
    fn default() -> Self {
        Amount::new().into()
    }
}
