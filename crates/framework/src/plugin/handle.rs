use crossbeam_channel::Sender;

use crate::model::Uid;

/// Lets a plugin send requests to the scheduling loop. It may be cloned, kept and used from any thread; the loop acts
/// on them between attempts.
#[derive(Clone, Debug)]
#[doc(alias = "WaitingPod")]
pub struct Handle {
    pub(crate) plugin: &'static str,
    pub(crate) signals: Sender<Signal>,
}

impl Handle {
    /// Ends this plugin's [wait](super::Permission::Wait) on a pod. The pod is bound once no plugin waits.
    pub fn allow(&self, pod: &Uid) {
        self.send(pod, Request::Allow);
    }

    /// Fails the attempt of a pod that waits at Permit.
    pub fn reject(&self, pod: &Uid, reason: impl Into<String>) {
        self.send(pod, Request::Reject(reason.into()));
    }

    /// Has a gated or parked pod tried again, after a change that the cluster does not show.
    pub fn activate(&self, pod: &Uid) {
        self.send(pod, Request::Activate);
    }

    fn send(&self, pod: &Uid, request: Request) {
        // Once the loop has stopped there is nobody to tell.
        _ = self.signals.send(Signal { plugin: self.plugin, pod: pod.clone(), request });
    }
}

/// What a [`Handle`] sends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signal {
    /// The sender.
    pub plugin: &'static str,
    /// The pod.
    pub pod: Uid,
    /// What is to become of it.
    pub request: Request,
}

/// The methods of a [`Handle`], as data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// See [`Handle::allow`].
    Allow,
    /// See [`Handle::reject`].
    Reject(String),
    /// See [`Handle::activate`].
    Activate,
}
