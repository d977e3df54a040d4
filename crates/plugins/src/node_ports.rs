//! `NodePorts`.

use std::collections::hash_map::Entry;

use bayplan_framework::model::{HostPort, Pod, Protocol};
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Topics, Verdict,
};
use bayplan_framework::snapshot::{Index, NodeId, NodeSet, NodeView, PlacedPod, Snapshot};
use foldhash::HashMap;

const TAKEN: &str = "node(s) didn't have free ports for the requested pod ports";

/// The nodes on which each port is open, on whatever address.
#[derive(Default)]
struct OpenPorts(HashMap<(Protocol, u16), PortUsers>);

#[derive(Default)]
struct PortUsers {
    nodes: NodeSet,
    pods: HashMap<NodeId, usize>,
}

impl Index for OpenPorts {
    fn pod_added(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        for port in &pod.shape.host_ports {
            let users = self.0.entry((port.protocol, port.port)).or_default();
            users.nodes.insert(pod.host().id());
            *users.pods.entry(pod.host().id()).or_default() += 1;
        }
    }

    fn pod_removed(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        for port in &pod.shape.host_ports {
            let Entry::Occupied(mut users) = self.0.entry((port.protocol, port.port)) else { continue };
            let PortUsers { nodes, pods } = users.get_mut();
            match pods.entry(pod.host().id()).and_modify(|count| *count -= 1) {
                Entry::Occupied(count) if *count.get() == 0 => nodes.remove(count.remove_entry().0),
                _ => {}
            }
            if pods.is_empty() {
                users.remove();
            }
        }
    }
}

fn clashes(port: &HostPort, other: &Pod) -> bool {
    other.shape.host_ports.iter().any(|theirs| theirs.clashes_with(port))
}

fn add_ports(pod: &Pod, topics: &mut Topics) {
    pod.shape.host_ports.iter().for_each(|port| topics.add((port.protocol, port.port)));
}

#[derive(Default)]
pub(crate) struct NodePorts;

impl Plugin for NodePorts {
    const NAME: &'static str = "NodePorts";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().index::<OpenPorts>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::POD_REMOVED | Events::POD_RESHAPED
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        match change {
            Change::Pod { old: Some(old), .. } => {
                cx.pod.shape.host_ports.iter().any(|port| clashes(port, old))
            }
            _ => true,
        }
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        add_ports(cx.pod, topics);
        Events::POD_REMOVED | Events::POD_RESHAPED
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        if let Change::Pod { old: Some(old), .. } = change {
            add_ports(old, topics);
        }
    }
}

impl PreFilter for NodePorts {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, (): &mut ()) -> Result<Candidates, Status> {
        Ok(if cx.pod.shape.host_ports.is_empty() { Candidates::Skip } else { Candidates::All })
    }
}

impl Filter for NodePorts {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        let is_taken = |port| node.pods().any(|other| clashes(port, &other));
        if cx.pod.shape.host_ports.iter().any(is_taken) { Err(Status::unschedulable(TAKEN)) } else { Ok(()) }
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        for port in &cx.pod.shape.host_ports {
            let Some(users) = cx.snapshot.index::<OpenPorts>().0.get(&(port.protocol, port.port)) else {
                continue;
            };
            let is_taken = |node| {
                cx.snapshot.node(node).is_some_and(|node| node.pods().any(|other| clashes(port, &other)))
            };
            sieve.reject(Code::Unschedulable, TAKEN, |block, mask| {
                let open = users.nodes.mask(block) & mask;
                if port.address.is_none() { open } else { open.filter(|lane| is_taken(block.node(lane))) }
            });
        }
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_usage()
    }
}
