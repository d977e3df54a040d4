//! What the loop has been told of the cluster, and when it may decide. A step function with no I/O.
//!
//! A list says what exists and not what has gone, so the removals are worked out here.

use bayplan_framework::model::{Name, ObjectKey, ObjectKind, ObjectUpdate, Uid};
use bayplan_scheduler::{Channel, Event, GangKey, History, OwnerKey};
use foldhash::HashMap;

/// What the watch of one resource saw.
#[derive(Debug)]
pub enum WatchEvent {
    /// A list begins. One that had begun before is void.
    Listing,
    /// An object or its removal.
    Object(Event),
    /// The object that this would remove exists, but cannot be read. Its last readable form stands.
    Unreadable(Event),
    /// The list is complete.
    Listed,
    /// After a takeover: the watch has yet to reach the store's version.
    Behind,
    /// After a takeover: all that happened before it has been passed on.
    Current,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Pod(Uid),
    Node(Name),
    Namespace(Name),
    Queue(Name),
    Gang(GangKey),
    Domain(Name),
    GangController(Name),
    Owner(OwnerKey),
    OwnerKind(Name),
    PriorityClass(Name),
    Object(ObjectKind, ObjectKey),
}

impl Key {
    /// The object that `event` is about, and whether it still exists.
    fn of(event: &Event) -> Option<(Self, bool)> {
        Some(match event {
            Event::Pod(submission) => (Self::Pod(submission.pod.uid.clone()), true),
            Event::MemberEnded { pod, .. } => (Self::Pod(pod.clone()), true),
            Event::PodGone(uid) | Event::PodRejected(uid) => (Self::Pod(uid.clone()), false),
            Event::Node(node) => (Self::Node(node.name.clone()), true),
            Event::NodeGone(name) => (Self::Node(name.clone()), false),
            Event::Namespace(name, tenant) => (Self::Namespace(name.clone()), tenant.is_some()),
            Event::Queue(name, queue) => (Self::Queue(name.clone()), queue.is_some()),
            Event::Gang(key, gang) => (Self::Gang(key.clone()), gang.is_some()),
            Event::Domain(name, domain) => (Self::Domain(name.clone()), domain.is_some()),
            Event::GangController(name, is_expected) => (Self::GangController(name.clone()), *is_expected),
            Event::Owner(key, owner) => (Self::Owner(key.clone()), owner.is_some()),
            Event::OwnerKind(kind, is_followed) => (Self::OwnerKind(kind.clone()), *is_followed),
            Event::PriorityClass(name, value) => (Self::PriorityClass(name.clone()), value.is_some()),
            Event::Object(update) => {
                (Self::Object(update.kind(), update.key().clone()), update.value().is_some())
            }
            _ => return None,
        })
    }

    fn removal(self) -> Event {
        match self {
            Self::Pod(uid) => Event::PodGone(uid),
            Self::Node(name) => Event::NodeGone(name),
            Self::Namespace(name) => Event::Namespace(name, None),
            Self::Queue(name) => Event::Queue(name, None),
            Self::Gang(key) => Event::Gang(key, None),
            Self::Domain(name) => Event::Domain(name, None),
            Self::GangController(name) => Event::GangController(name, false),
            Self::Owner(key) => Event::Owner(key, None),
            Self::OwnerKind(kind) => Event::OwnerKind(kind, false),
            Self::PriorityClass(name) => Event::PriorityClass(name, None),
            Self::Object(kind, key) => Event::Object(ObjectUpdate::remove(kind, key)),
        }
    }
}

#[derive(Debug)]
struct Resource {
    channel: Channel,
    /// The serial number of each object's last watch event.
    known: HashMap<Key, u64>,
    /// The serial number at which the unfinished list began.
    listing_since: Option<u64>,
    /// Whether it may lack something from before the takeover.
    awaits_proof: bool,
}

impl Resource {
    fn unlisted(channel: Channel) -> Self {
        Self { channel, known: HashMap::default(), listing_since: Some(0), awaits_proof: false }
    }

    fn is_current(&self) -> bool {
        self.listing_since.is_none() && !self.awaits_proof
    }

    /// Removes the objects that were last seen before `serial`.
    fn sweep(&mut self, serial: u64, out: &mut Vec<Event>) {
        let mut vanished: Vec<_> = self.known.extract_if(|_, seen| *seen < serial).collect();
        vanished.sort_unstable_by_key(|(_, seen)| *seen);
        out.extend(vanished.into_iter().map(|(key, _)| key.removal()));
    }
}

#[derive(Debug)]
pub(crate) struct Mirror {
    resources: Vec<Resource>,
    serial: u64,
    may_decide: bool,
    awaits_history: bool,
    is_paused: bool,
    /// Whether the loop was last told that each channel is synced.
    told: [bool; Channel::ALL.len()],
}

impl Mirror {
    /// A mirror of one resource for each of `channels`, none of them listed, whose loop may not decide yet.
    pub(crate) fn new(channels: impl IntoIterator<Item = Channel>) -> Self {
        let resources = channels.into_iter().map(Resource::unlisted).collect();
        Self {
            resources,
            serial: 0,
            may_decide: false,
            awaits_history: false,
            is_paused: false,
            told: Default::default(),
        }
    }

    /// Takes an event from the watch of the resource at `index`.
    pub(crate) fn step(&mut self, index: usize, watch_event: WatchEvent, out: &mut Vec<Event>) {
        self.serial += 1;
        let resource = &mut self.resources[index];
        match watch_event {
            WatchEvent::Listing => {
                resource.listing_since = Some(self.serial);
                self.tell(out);
            }
            WatchEvent::Object(event) => {
                match Key::of(&event) {
                    Some((key, true)) => _ = resource.known.insert(key, self.serial),
                    // Every list has all the pods that have finished, and the loop never heard of most.
                    Some((key @ Key::Pod(_), false)) if !resource.known.contains_key(&key) => return,
                    Some((key, false)) => _ = resource.known.remove(&key),
                    None => {}
                }
                out.push(event);
            }
            WatchEvent::Unreadable(removal) => {
                if let Some(seen) = Key::of(&removal).and_then(|(key, _)| resource.known.get_mut(&key)) {
                    *seen = self.serial;
                }
            }
            WatchEvent::Listed => {
                let since = resource.listing_since.take().unwrap_or(0);
                resource.sweep(since, out);
                self.tell(out);
            }
            WatchEvent::Behind => {}
            WatchEvent::Current => {
                resource.awaits_proof = false;
                self.tell(out);
            }
        }
    }

    /// Lets the loop decide once the first lists are in.
    pub(crate) fn lead(&mut self, out: &mut Vec<Event>) {
        self.may_decide = true;
        self.tell(out);
    }

    /// Lets the loop decide, but only once every resource is [current](WatchEvent::Current): a watch may lag behind
    /// what the last leader did.
    pub(crate) fn take_over(&mut self, out: &mut Vec<Event>) {
        for resource in &mut self.resources {
            resource.awaits_proof = true;
        }
        self.lead(out);
    }

    pub(crate) fn channel(&self, index: usize) -> Channel {
        self.resources[index].channel
    }

    /// Drops the resources from `index` on, with their objects, and adds one for each of `channels`.
    /// Decisions pause until every resource has been listed from now on.
    pub(crate) fn replace_from(
        &mut self,
        index: usize,
        channels: impl IntoIterator<Item = Channel>,
        out: &mut Vec<Event>,
    ) {
        let dropped = self.resources.split_off(index);
        self.resources.extend(channels.into_iter().map(Resource::unlisted));
        self.await_lists(out);
        for mut resource in dropped {
            resource.sweep(self.serial, out);
        }
    }

    /// Pauses decisions until the fairness history is [loaded](Self::history_loaded).
    pub(crate) fn await_history(&mut self, out: &mut Vec<Event>) {
        self.awaits_history = true;
        self.tell(out);
    }

    pub(crate) fn history_loaded(&mut self, history: Option<History>, out: &mut Vec<Event>) {
        out.extend(history.map(Event::History));
        self.awaits_history = false;
        self.tell(out);
    }

    /// Has the loop stop deciding. It is still told of changes.
    pub(crate) fn step_down(&mut self, out: &mut Vec<Event>) {
        self.may_decide = false;
        self.tell(out);
    }

    /// Pauses decisions, or lets them go on.
    pub(crate) fn pause(&mut self, is_paused: bool, out: &mut Vec<Event>) {
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            self.tell(out);
        }
    }

    /// Whether no list or proof is awaited.
    pub(crate) fn is_complete(&self) -> bool {
        self.resources.iter().all(Resource::is_current)
    }

    /// How many objects are known on `channel`.
    pub(crate) fn count(&self, channel: Channel) -> usize {
        self.resources
            .iter()
            .filter(|resource| resource.channel == channel)
            .map(|resource| resource.known.len())
            .sum()
    }

    fn await_lists(&mut self, out: &mut Vec<Event>) {
        self.serial += 1;
        for resource in &mut self.resources {
            resource.listing_since = Some(self.serial);
        }
        self.tell(out);
    }

    fn tell(&mut self, out: &mut Vec<Event>) {
        for (channel, told) in Channel::ALL.into_iter().zip(&mut self.told) {
            let is_behind =
                self.resources.iter().any(|resource| resource.channel == channel && !resource.is_current());
            let lacks_history = self.awaits_history && channel == Channel::Objects;
            let is_synced = self.may_decide && !self.is_paused && !is_behind && !lacks_history;
            if std::mem::replace(told, is_synced) != is_synced {
                out.push(if is_synced { Event::Synced(channel) } else { Event::Unsynced(channel) });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bayplan_framework::model::{Pod, PodSpec};
    use bayplan_scheduler::{DeclaredGang, GangKind, GangSpec, Membership};

    use super::WatchEvent::{Current, Listed, Listing, Object, Unreadable};
    use super::*;

    const PODS: usize = 0;

    /// Every pod has the same name, so only its UID tells it apart.
    fn pod(uid: &str) -> WatchEvent {
        Object(Arc::new(Pod::new(uid, "default", "same", PodSpec::default().into())).into())
    }

    fn feed(mirror: &mut Mirror, index: usize, watch_events: impl IntoIterator<Item = WatchEvent>) -> String {
        let mut out = Vec::new();
        watch_events.into_iter().for_each(|watch_event| mirror.step(index, watch_event, &mut out));
        let describe = |event: &Event| match event {
            Event::Pod(submission) => format!("+{}", submission.pod.uid),
            Event::MemberEnded { pod, .. } => format!("={pod}"),
            Event::Gang(key, gang) => format!("{}{key}", if gang.is_some() { "+" } else { "-" }),
            Event::PodGone(uid) => format!("-{uid}"),
            other => format!("{other:?}"),
        };
        out.iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    fn standby() -> Mirror {
        Mirror::new([Channel::Pods, Channel::Nodes, Channel::Objects, Channel::Objects])
    }

    fn leader() -> Mirror {
        let mut mirror = standby();
        mirror.lead(&mut Vec::new());
        mirror
    }

    #[test]
    fn a_channel_is_synced_after_the_last_of_its_first_lists() {
        let mut mirror = leader();
        assert_eq!(feed(&mut mirror, 2, [Listing, Listed]), "");
        assert_eq!(feed(&mut mirror, PODS, [Listing, pod("a"), Listed]), "+a Synced(Pods)");
        assert_eq!(feed(&mut mirror, 3, [Listing, Listed]), "Synced(Objects)");
        assert!(!mirror.is_complete());
    }

    #[test]
    fn a_relist_pauses_decisions_and_removes_what_vanished() {
        let mut mirror = leader();
        feed(&mut mirror, PODS, [Listing, pod("a"), pod("b"), pod("c"), pod("d"), Listed]);
        assert_eq!(feed(&mut mirror, PODS, [Object(Event::PodGone("d".into()))]), "-d");
        let relist = feed(&mut mirror, PODS, [Listing, pod("b"), pod("e"), Listed]);
        assert_eq!(relist, "Unsynced(Pods) +b +e -a -c Synced(Pods)");
    }

    #[test]
    fn a_list_that_broke_off_vouches_for_nothing() {
        let told = feed(&mut leader(), PODS, [Listing, pod("a"), Listing, pod("b"), Listed]);
        assert_eq!(told, "+a +b -a Synced(Pods)");
    }

    #[test]
    fn an_unreadable_object_keeps_its_last_form() {
        let mut mirror = leader();
        feed(&mut mirror, PODS, [Listing, pod("a"), Listed]);
        let relist = feed(&mut mirror, PODS, [Listing, Unreadable(Event::PodGone("a".into())), Listed]);
        assert_eq!(relist, "Unsynced(Pods) Synced(Pods)");
    }

    #[test]
    fn a_namespace_or_a_queue_that_vanished_is_removed() {
        let mut mirror = leader();
        let events = [
            Event::Namespace("a".into(), Some(Arc::default())),
            Event::Queue("a".into(), Some(Arc::default())),
        ];
        feed(&mut mirror, 2, events.map(Object));
        assert_eq!(feed(&mut mirror, 2, [Listing, Listed]), r#"Namespace("a", None) Queue("a", None)"#);
    }

    #[test]
    fn a_controller_or_a_class_that_a_list_lacks_is_taken_back_before_decisions_go_on() {
        let mut mirror = leader();
        feed(&mut mirror, 3, [Listing, Listed]);
        let controller = || Object(Event::GangController("v".into(), true));
        feed(&mut mirror, 2, [Object(Event::PriorityClass("c".into(), Some(1))), controller(), Listed]);
        assert_eq!(
            feed(&mut mirror, 2, [Listing, controller(), Listed]),
            r#"Unsynced(Objects) GangController("v", true) PriorityClass("c", None) Synced(Objects)"#
        );
        assert_eq!(
            feed(&mut mirror, 2, [Listing, Listed]),
            r#"Unsynced(Objects) GangController("v", false) Synced(Objects)"#
        );
    }

    #[test]
    fn of_the_finished_pods_only_members_are_told_of_and_remembered() {
        let membership = Arc::new(Membership::new(GangKey::new("default", GangKind::Labels, "g")));
        let member = Event::member_ended("member".into(), membership, Name::default(), <_>::default(), true);
        let mut mirror = leader();
        let first = [Listing, Object(member), Object(Event::PodGone("other".into())), Listed];
        assert_eq!(feed(&mut mirror, PODS, first), "=member Synced(Pods)");
        assert_eq!(mirror.count(Channel::Pods), 1);
        assert_eq!(feed(&mut mirror, PODS, [Listing, Listed]), "Unsynced(Pods) -member Synced(Pods)");
    }

    #[test]
    fn a_group_that_vanished_is_removed() {
        let (mut mirror, gang) = (leader(), Arc::new(DeclaredGang::new(GangSpec::default())));
        let event = Event::Gang(GangKey::new("default", GangKind::Volcano, "g"), Some(gang));
        assert_eq!(feed(&mut mirror, 2, [Object(event), Listing, Listed]), "+default/g -default/g");
    }

    #[test]
    fn other_resources_pause_decisions_and_take_the_old_ones_objects_away() {
        let (mut mirror, mut out) = (leader(), Vec::new());
        feed(&mut mirror, PODS, [Listing, pod("a"), Listed]);
        feed(&mut mirror, 3, [Listing, Object(Event::Queue("q".into(), Some(Arc::default()))), Listed]);
        mirror.replace_from(3, [], &mut out);
        assert_eq!(format!("{out:?}"), r#"[Unsynced(Pods), Queue("q", None)]"#);
        assert_eq!(feed(&mut mirror, PODS, [Listing, Listed]), "-a Synced(Pods)");
        assert_eq!(feed(&mut mirror, 2, [Listing, Listed]), "Synced(Objects)");
    }

    #[test]
    fn the_history_arrives_before_decisions_start() {
        let (mut mirror, mut out) = (leader(), Vec::new());
        mirror.await_history(&mut out);
        (2..4).for_each(|index| assert_eq!(feed(&mut mirror, index, [Listing, Listed]), ""));
        mirror.history_loaded(Some(History::new(std::time::UNIX_EPOCH, Vec::new())), &mut out);
        assert!(matches!(out[..], [Event::History(_), Event::Synced(Channel::Objects)]), "{out:?}");
    }

    #[test]
    fn a_standby_is_complete_but_decides_only_after_it_has_won_and_is_current() {
        let (mut mirror, mut out) = (standby(), Vec::new());
        assert_eq!(feed(&mut mirror, PODS, [Listing, pod("a"), Listed]), "+a");
        (1..4).for_each(|index| assert_eq!(feed(&mut mirror, index, [Listing, Listed]), ""));
        assert!(mirror.is_complete());
        mirror.take_over(&mut out);
        assert!(out.is_empty() && !mirror.is_complete());
        // This list may have begun before the takeover.
        assert_eq!(feed(&mut mirror, PODS, [Listing, Listed]), "-a");
        assert_eq!(feed(&mut mirror, PODS, [Current]), "Synced(Pods)");

        mirror.step_down(&mut out);
        assert!(matches!(out[..], [Event::Unsynced(Channel::Pods)]));
        assert_eq!(feed(&mut mirror, PODS, [Listing, Listed]), "");
    }
}
