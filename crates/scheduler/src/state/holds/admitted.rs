//! Where to keep the room that a gang was admitted with and has not taken yet.
//!
//! The pods that will take it do not exist, so their sizes are unknown. It is kept in as few pieces as possible.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Node, Pod, Shape};
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::{Amount, Share};

use super::{HeldCopy, HoldId};
use crate::state::State;
use crate::state::gangs::GangId;
use crate::state::node_classes::suits_node;
use crate::state::queues::is_device;

/// How much is kept on each node.
type Pieces = BTreeMap<Name, Amount>;

impl State {
    /// Keeps the size of a new hold's stand-in on nodes that suit `member`, a running pod of its gang. Free room comes
    /// first, and of that what the `former` hold has. The rest is kept as pods leave.
    pub(crate) fn keep_on_nodes(&mut self, id: HoldId, former: Option<HoldId>, member: &Shape) {
        let Some(hold) = self.holds.get(id) else { return };
        let stand_in = &self.pods.pending[hold.first_pod()];
        let (model, gang) = (Arc::clone(stand_in.pod()), self.gangs.of(&stand_in.submission));
        let former = former.and_then(|id| self.holds.get(id)).map_or(&[][..], |hold| &hold.pieces);
        let former: Pieces = former
            .iter()
            .map(|(node, _, copy)| (node.clone(), Amount::clone(copy.shape.requests.actual())))
            .collect();

        let room = |node: &NodeView<'_>, taken: &Amount| {
            let own = former.get(&node.name).cloned().unwrap_or_default();
            node.allocatable.saturating_sub(&taken.saturating_sub(&own))
        };
        let free = |node: &NodeView<'_>| room(node, node.requested());
        let free_in_time = |node: &NodeView<'_>| room(node, &self.taken_for_good(node, gang));
        let (mut left, mut pieces) = (Amount::clone(model.shape.requests.actual()), Pieces::new());
        let devices = devices_among(&left);
        // Members that ask for devices may tolerate more than the one that runs, or select other nodes. The rules are
        // eased only until some node has those devices.
        let rules: [fn(&Shape, &Node) -> bool; 2] =
            [suits_node, |member, node| member.node_affinity.admits(node)];
        let nodes = || self.snapshot.nodes_in(self.snapshot.partition_nodes(hold.partition_id));
        let rule = rules.into_iter().find(|rule| {
            devices.is_zero()
                || nodes().any(|node| rule(member, &node) && node.allocatable.overlaps(&devices))
        });
        let is_usable = |node: &NodeView<'_>| {
            let is_open = node.ready && !node.unschedulable && !self.avoidance.avoids(&node.name);
            is_open && rule.map_or_else(|| node.allocatable.overlaps(&devices), |rule| rule(member, node))
        };
        let all = || nodes().filter(is_usable);
        let kept = former.keys().filter_map(|name| self.snapshot.node_named(name)).filter(is_usable);
        spread(&mut left, &mut pieces, kept, free);
        spread(&mut left, &mut pieces, all(), free);
        spread(&mut left, &mut pieces, all(), free_in_time);

        let copies: Vec<HeldCopy> = pieces
            .into_iter()
            .map(|(node, size)| {
                let mut spec = (*model.shape).clone();
                spec.requests = size.into();
                let mut copy = Pod::clone(&model);
                (copy.shape, copy.lifecycle) = (spec.into(), Lifecycle::Expected);
                let copy = Arc::new(copy);
                self.holds.by_node.entry(node.clone()).or_default().insert(id);
                (node.clone(), self.snapshot.place(Arc::clone(&copy), &node), copy)
            })
            .collect();
        if let Some(hold) = self.holds.all.get_mut(&id).filter(|_| !copies.is_empty()) {
            hold.watched.extend(copies.iter().map(|(node, ..)| node.clone()));
            hold.pieces = copies;
            self.holds.with_pieces.insert(id);
        }
    }

    /// What on a node will not come free for `gang`: its own pods, services, agents and holds.
    fn taken_for_good(&self, node: &NodeView<'_>, gang: Option<GangId>) -> Amount {
        let stays = |pod: &Pod| {
            pod.lifecycle == Lifecycle::Expected
                || self.submission_of(&pod.uid).is_some_and(|submission| {
                    submission.is_service || submission.is_node_agent || self.gangs.of(submission) == gang
                })
        };
        node.pods().filter(|pod| stays(pod)).map(|pod| &**pod.pod().shape.requests.actual()).sum()
    }
}

/// Moves as much of `left` as there is `room` for into `pieces`, on the nodes that take the most of it first. While
/// devices are left, only their nodes are used, since the pods that take them need the rest beside them.
fn spread<'a>(
    left: &mut Amount,
    pieces: &mut Pieces,
    nodes: impl Iterator<Item = NodeView<'a>>,
    room: impl Fn(&NodeView<'a>) -> Amount,
) {
    if left.is_zero() {
        return;
    }
    let unused = |node: NodeView<'a>| {
        let room = room(&node).saturating_sub(&pieces.get(&node.name).cloned().unwrap_or_default());
        room.overlaps(left).then(|| (node.name.clone(), room))
    };
    let mut rooms: Vec<_> = nodes.filter_map(unused).collect();
    rooms.sort_by_cached_key(|(name, room)| {
        let useful = room.min_each(left);
        let parts = left.iter().map(|(name, units)| Share::new(useful.get(name), units));
        (Reverse(parts.min()), Reverse(useful.dominant_share(left)), name.clone())
    });
    for (name, room) in rooms {
        let (piece, devices) = (room.min_each(left), devices_among(left));
        if !piece.is_zero() && (devices.is_zero() || piece.overlaps(&devices)) {
            left.saturating_sub_assign(&piece);
            *pieces.entry(name).or_default() += &piece;
        }
    }
}

fn devices_among(size: &Amount) -> Amount {
    let mut devices = size.clone();
    devices.retain(is_device);
    devices
}
