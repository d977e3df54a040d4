//! The stranding model of each node, for the workload of one epoch.

use std::sync::Arc;

use bayplan_framework::model::Shape;
use bayplan_framework::plugin::ContextMut;
use bayplan_framework::snapshot::{NodeId, NodeView, Snapshot};
use bayplan_resources::ResourceName;
use foldhash::HashMap;

use super::Gpus;
use super::stranding::{Class, GpuDemand, StrandingModel};
use super::workload::Workload;
use crate::devices::{DeviceRanker, Devices, ResolvedSpec, WHOLE, specs_of};

/// Rarer ways to ask for GPUs are left out.
const MOST_REQUESTS: usize = 256;

/// The pods that ask for the same GPUs, and may go to the same nodes.
#[derive(Debug)]
struct GpuRequest {
    /// One of them.
    shape: Shape,
    resolved_specs: Vec<Arc<ResolvedSpec>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct NodeModels {
    pub(super) epoch: u64,
    requests: Arc<[GpuRequest]>,
    classes: Arc<[Class]>,
    /// The model of each kind of node, by what each GPU request takes on it.
    kinds: HashMap<Vec<Option<GpuDemand>>, Arc<StrandingModel>>,
    /// `None` for a node that no GPU pod can use.
    nodes: Vec<Option<Arc<StrandingModel>>>,
}

impl NodeModels {
    pub(super) fn current(cx: &mut ContextMut<'_>, gpus: &Arc<Gpus>) -> Arc<Self> {
        let workload = cx.snapshot().index::<Workload>();
        let known = workload.node_models.get(gpus).filter(|(models, _)| models.epoch == workload.epoch);
        let (mut models, changed) = match known {
            Some((models, changed)) if changed.is_empty() => return Arc::clone(models),
            Some((models, changed)) => (Self::clone(models), changed.clone()),
            None => (Self::new(workload, gpus), cx.snapshot().node_ids().iter().collect()),
        };
        cx.update_index(|devices: &mut Devices, snapshot| {
            let with_resolved_specs = |GpuRequest { shape, .. }: &GpuRequest| GpuRequest {
                shape: shape.clone(),
                resolved_specs: specs_of(shape).map(|spec| devices.resolve(snapshot, spec)).collect(),
            };
            models.requests = models.requests.iter().map(with_resolved_specs).collect();
            models.update_nodes(snapshot, devices, gpus, &changed);
        });
        let models = Arc::new(models);
        cx.update_index(|workload: &mut Workload, _| {
            workload.node_models.insert(Arc::clone(gpus), (Arc::clone(&models), Vec::new()))
        });
        models
    }

    pub(super) fn model(&self, node: NodeId) -> Option<&StrandingModel> {
        self.nodes.get(node.index())?.as_deref()
    }

    fn new(workload: &Workload, gpus: &Gpus) -> Self {
        let (mut positions, mut groups) = (HashMap::default(), Vec::<Vec<&(Shape, u32)>>::new());
        for entry @ (shape, _) in &*workload.mix {
            let whole: Vec<_> = gpus.resources.iter().map(|name| shape.requests.actual().get(name)).collect();
            let specs: Vec<_> = specs_of(shape).collect();
            if !specs.is_empty() || whole.iter().any(|count| *count > 0) {
                let key = (whole, specs, &shape.node_affinity.selector, &shape.node_affinity.required);
                let position = *positions.entry(key).or_insert(groups.len());
                groups.resize_with(groups.len().max(position + 1), Vec::new);
                groups[position].push(entry);
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.iter().map(|(_, pods)| pods).sum::<u32>()));
        groups.truncate(MOST_REQUESTS);
        let classes = groups.iter().enumerate().flat_map(|(request, group)| {
            group.iter().map(move |(shape, pods)| {
                let size = shape.requests.actual();
                Class {
                    request,
                    cpu: size.get(&ResourceName::CPU),
                    memory: size.get(&ResourceName::MEMORY),
                    pods: *pods,
                }
            })
        });
        let requests = groups
            .iter()
            .map(|group| GpuRequest { shape: group[0].0.clone(), resolved_specs: Vec::new() })
            .collect();
        Self { epoch: workload.epoch, requests, classes: classes.collect(), ..Self::default() }
    }

    fn update_nodes(&mut self, snapshot: &Snapshot, devices: &Devices, gpus: &Gpus, nodes: &[NodeId]) {
        for id in nodes {
            let kind = snapshot.node(*id).map(|node| {
                self.requests.iter().map(|request| request.demand(devices, gpus, node)).collect::<Vec<_>>()
            });
            let kind = kind.filter(|kind| kind.iter().any(Option::is_some));
            let model = kind.map(|kind| {
                Arc::clone(
                    self.kinds
                        .entry(kind)
                        .or_insert_with_key(|kind| Arc::new(StrandingModel::new(&self.classes, kind))),
                )
            });
            self.nodes.resize(self.nodes.len().max(id.index() + 1), None);
            self.nodes[id.index()] = model;
        }
    }
}

impl GpuRequest {
    /// `None` if such a pod would use no GPU of `node`.
    fn demand(&self, devices: &Devices, gpus: &Gpus, node: NodeView<'_>) -> Option<GpuDemand> {
        let offered = gpus.resources.iter().filter(|name| node.allocatable.get(name) > 0);
        let (count, share) = match offered.map(|name| self.shape.requests.actual().get(name)).sum::<u128>() {
            0 => self
                .resolved_specs
                .iter()
                .find_map(|resolved| devices.demand(resolved, node.id(), |driver| gpus.has_driver(driver)))?,
            whole => (whole.try_into().ok()?, WHOLE),
        };
        let demand = GpuDemand { count: count.try_into().ok()?, share: share.max(1) };
        self.shape.node_affinity.admits(&node).then_some(demand)
    }
}

impl DeviceRanker for NodeModels {
    fn cost(&self, node: NodeId, before: u16, after: u16) -> f32 {
        self.model(node).map_or(0.0, |model| model.leftover(after) - model.leftover(before))
    }
}
