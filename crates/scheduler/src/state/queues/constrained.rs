//! Constrained max-min fairness: water-filling where each queue's work can use only some node classes.
//!
//! Each parent's total is first divided by plain water-filling, and a maximum flow from the queues to the classes
//! checks that the parts can all be had at once. If not, its minimum cut names the queues that compete for too few
//! nodes. Those nodes are divided among just them, their parts are then final, and the rest is divided again. See
//! Ghodsi et al., "Choosy: Max-Min Fair Sharing for Datacenter Jobs with Constraints", 2013.

use std::collections::BTreeMap;
use std::ops::Range;

use super::demand::Demand;
use super::max_flow::{Edge, Network, UNLIMITED, Vertex};
use super::water_filling::{ShareRequest, divide_exactly};
use crate::state::node_classes::ClassSet;

/// Far more flows than a division takes. After so many, the last flow gives the parts.
const MOST_FLOWS: usize = 512;

/// Water-filling among so many queues costs about as much as a look at so many more edges.
const STEPS_PER_REQUEST: usize = 20;

/// A queue whose part is to be found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Child<'a> {
    pub(super) request: ShareRequest,
    /// Its weight against the children of other parents.
    pub(super) overall_weight: f64,
    pub(super) demand: &'a Demand,
}

/// The division of one resource among the children of some queues.
#[derive(Debug)]
pub(super) struct Division {
    network: Network,
    /// The vertex of each class, by its number, and of each set of several classes.
    classes: Vec<Vertex>,
    class_sets: BTreeMap<ClassSet, Vertex>,
    families: Vec<Family>,
    members: Vec<Member>,
    /// The edges that bring other queues the parts that they have been given already.
    given: Vec<(Edge, Vertex)>,
    steps: usize,
}

/// The children of one parent.
#[derive(Debug)]
struct Family {
    vertex: Vertex,
    /// Carries what the parts leave of `total`, to any of the children.
    remainder: Edge,
    total: u128,
    members: Range<usize>,
    level: f64,
}

#[derive(Debug)]
struct Member {
    request: ShareRequest,
    overall_weight: f64,
    family: usize,
    vertex: Vertex,
    from_source: Edge,
    from_family: Edge,
    part: u128,
    is_final: bool,
}

/// Queues that compete for nodes which cannot give them all their parts.
#[derive(Debug, Default)]
struct Bottleneck {
    members: Vec<usize>,
    excess: u128,
}

impl Division {
    /// `capacities` has what each class offers, by its number.
    pub(super) fn new(capacities: &[u128]) -> Self {
        let mut network = Network::new();
        let mut add_class = |capacity: &u128| {
            let vertex = network.add_vertex();
            network.add_edge(vertex, Network::SINK, *capacity);
            vertex
        };
        let classes = capacities.iter().map(&mut add_class).collect();
        let (class_sets, families, members, given) = Default::default();
        Self { network, classes, class_sets, families, members, given, steps: 0 }
    }

    /// Adds a queue that keeps the part that it has.
    pub(super) fn add_given(&mut self, demand: &Demand, part: u128) {
        let vertex = self.add_demand(demand);
        self.given.push((self.network.add_edge(Network::SOURCE, vertex, part), vertex));
    }

    /// Adds children that together get at most `total`.
    pub(super) fn add_family<'a>(&mut self, total: u128, children: impl Iterator<Item = Child<'a>>) {
        let (family, first) = (self.network.add_vertex(), self.members.len());
        for Child { mut request, overall_weight, demand } in children {
            request.ceiling = if request.weight == 0.0 { request.floor } else { request.ceiling };
            let vertex = self.add_demand(demand);
            self.members.push(Member {
                request,
                overall_weight,
                family: self.families.len(),
                vertex,
                from_source: self.network.add_edge(Network::SOURCE, vertex, 0),
                from_family: self.network.add_edge(family, vertex, request.ceiling),
                part: 0,
                is_final: false,
            });
        }
        let (remainder, members) =
            (self.network.add_edge(Network::SOURCE, family, 0), first..self.members.len());
        self.families.push(Family { vertex: family, remainder, total, members, level: f64::INFINITY });
    }

    pub(super) fn run(&mut self) {
        if self.find_totals() {
            return;
        }
        // The bottlenecks that have been relieved since the parts were last divided.
        let mut relieved: Vec<Vec<usize>> = Vec::new();
        self.divide_totals();
        for _ in 0..MOST_FLOWS {
            let bottlenecks = self.find_bottlenecks();
            if bottlenecks.is_empty() && relieved.is_empty() {
                return;
            } else if bottlenecks.is_empty() {
                relieved.drain(..).flatten().for_each(|index| self.members[index].is_final = true);
                self.divide_totals();
            } else if bottlenecks.iter().any(|bottleneck| bottleneck.members.is_empty()) {
                break;
            } else {
                // A narrower bottleneck within one comes first, and leaves the others there more than they have now.
                relieved.retain(|members| {
                    members.iter().all(|index| !self.network.is_before_cut(self.members[*index].vertex))
                });
                for bottleneck in bottlenecks {
                    self.relieve(&bottleneck);
                    relieved.push(bottleneck.members);
                }
            }
        }
        self.take_parts_from_flow();
    }

    /// Each child's part, in the order in which they were added.
    pub(super) fn parts(&self) -> impl Iterator<Item = u128> {
        self.members.iter().map(|member| member.part)
    }

    /// What each unit of weight gets in each family, where no bottleneck holds it back.
    pub(super) fn levels(&self) -> impl Iterator<Item = f64> {
        self.families.iter().map(|family| family.level)
    }

    /// What the division has cost, in looks at an edge.
    pub(super) fn steps(&self) -> usize {
        self.steps + self.network.steps()
    }

    /// One way to give each child its part: units on classes, by their numbers.
    pub(super) fn placements(&self) -> Vec<Vec<(usize, u128)>> {
        let flows_from = |vertex: &Vertex| (*vertex, self.network.flows_from(*vertex).collect::<Vec<_>>());
        let mut shared: BTreeMap<_, _> = self.class_sets.values().map(flows_from).collect();
        let number_of = |vertex: Vertex| self.classes.binary_search(&vertex).ok();
        let place = |member: &Member| {
            let (mut placed, mut flows) =
                (Vec::new(), self.network.flows_from(member.vertex).collect::<Vec<_>>());
            while let Some((vertex, mut units)) = flows.pop() {
                if let Some(number) = number_of(vertex) {
                    placed.push((number, units));
                } else if let Some(onward) = shared.get_mut(&vertex) {
                    for (class, left) in onward {
                        let taken = units.min(*left);
                        (units, *left) = (units - taken, *left - taken);
                        flows.push((*class, taken));
                    }
                } else {
                    flows.extend(self.network.flows_from(vertex));
                }
            }
            placed
        };
        self.members.iter().map(place).collect()
    }

    fn add_demand(&mut self, demand: &Demand) -> Vertex {
        let vertex = self.network.add_vertex();
        if demand.on_closed_nodes() > 0 {
            self.network.add_edge(vertex, Network::SINK, demand.on_closed_nodes());
        }
        for (classes, units) in demand.groups() {
            let head = self.vertex_of(*classes);
            self.network.add_edge(vertex, head, *units);
        }
        for (below, max) in demand.limited() {
            let head = self.add_demand(below);
            self.network.add_edge(vertex, head, *max);
        }
        vertex
    }

    fn vertex_of(&mut self, classes: ClassSet) -> Vertex {
        let mut vertices = classes.numbers().filter_map(|number| self.classes.get(number).copied());
        if classes.len() == 1
            && let Some(only) = vertices.next()
        {
            return only;
        }
        *self.class_sets.entry(classes).or_insert_with(|| {
            let vertex = self.network.add_vertex();
            vertices.for_each(|class| _ = self.network.add_edge(vertex, class, UNLIMITED));
            vertex
        })
    }

    /// Lowers each total to what its children can use. Returns whether they all get all that they want.
    fn find_totals(&mut self) -> bool {
        self.network.fill();
        let given: Vec<_> = self.given.iter().map(|(edge, _)| (*edge, self.network.flow(*edge))).collect();
        self.families.iter().for_each(|family| self.network.set_capacity(family.remainder, family.total));
        self.network.fill();
        self.families.iter_mut().for_each(|family| family.total = self.network.flow(family.remainder));
        self.take_parts_from_flow();
        let is_plentiful = self.members.iter().all(|member| member.part == member.request.ceiling);
        if !is_plentiful {
            self.network.clear_flow();
            for (edge, part) in given {
                self.network.set_capacity(edge, part);
            }
        }
        is_plentiful
    }

    fn take_parts_from_flow(&mut self) {
        for member in &mut self.members {
            member.part = self.network.flow(member.from_source) + self.network.flow(member.from_family);
        }
    }

    /// Divides what the final parts leave of each total among the other children.
    fn divide_totals(&mut self) {
        for family in &mut self.families {
            let members = &mut self.members[family.members.clone()];
            let taken: u128 = members.iter().filter(|member| member.is_final).map(|member| member.part).sum();
            let open: Vec<_> = members.iter_mut().filter(|member| !member.is_final).collect();
            let requests: Vec<_> = open.iter().map(|member| member.request).collect();
            let parts;
            (family.level, parts) = divide_exactly(family.total.saturating_sub(taken), &requests);
            open.into_iter().zip(parts).for_each(|(member, part)| member.part = part);
            self.steps += STEPS_PER_REQUEST * requests.len();
        }
    }

    /// Tries to give every queue its part, and every parent its total.
    fn find_bottlenecks(&mut self) -> Vec<Bottleneck> {
        self.network.clear_flow();
        for family in &self.families {
            let mut remainder = family.total;
            for member in &self.members[family.members.clone()] {
                self.network.set_capacity(member.from_source, member.part);
                self.network.set_capacity(member.from_family, member.request.ceiling - member.part);
                remainder = remainder.saturating_sub(member.part);
            }
            self.network.set_capacity(family.remainder, remainder);
        }
        self.network.fill();

        let components = self.components_before_cut();
        let mut bottlenecks: BTreeMap<Vertex, Bottleneck> = BTreeMap::new();
        let sources = (self.members.iter().map(|member| (member.from_source, member.vertex)))
            .chain(self.families.iter().map(|family| (family.remainder, family.vertex)))
            .chain(self.given.iter().copied());
        for (edge, vertex) in sources {
            if let Some(component) = components[vertex] {
                bottlenecks.entry(component).or_default().excess += self.network.unused(edge);
            }
        }
        for (index, member) in self.members.iter().enumerate() {
            // What a child gives up goes to its siblings, which is no help if the whole family is before the cut.
            let can_give =
                !member.is_final && !self.network.is_before_cut(self.families[member.family].vertex);
            if let Some(component) = components[member.vertex].filter(|_| can_give) {
                bottlenecks.entry(component).or_default().members.push(index);
            }
        }
        bottlenecks.into_values().filter(|bottleneck| bottleneck.excess > 0).collect()
    }

    /// For each vertex before the minimum cut, the first of those that it is connected to there.
    fn components_before_cut(&self) -> Vec<Option<Vertex>> {
        let mut components = vec![None; self.network.vertex_count()];
        let is_inside = |vertex: &Vertex| *vertex != Network::SOURCE && self.network.is_before_cut(*vertex);
        for first in (0..components.len()).filter(is_inside) {
            let mut unvisited = vec![first];
            while let Some(vertex) = unvisited.pop() {
                if components[vertex].is_none() {
                    components[vertex] = Some(first);
                    let neighbours = self.network.neighbours(vertex).filter(is_inside);
                    unvisited.extend(neighbours.filter(|neighbour| components[*neighbour].is_none()));
                }
            }
        }
        components
    }

    /// Takes a bottleneck's excess from its members, by water-filling among them alone.
    fn relieve(&mut self, Bottleneck { members, excess }: &Bottleneck) {
        let request = |index: &usize| {
            let Member { request, overall_weight, part, .. } = self.members[*index];
            ShareRequest { weight: overall_weight, floor: request.floor.min(part), ceiling: part }
        };
        let requests: Vec<_> = members.iter().map(request).collect();
        let total: u128 = requests.iter().map(|request| request.ceiling).sum();
        let (_, parts) = divide_exactly(total.saturating_sub(*excess), &requests);
        members.iter().zip(parts).for_each(|(index, part)| self.members[*index].part = part);
        self.steps += STEPS_PER_REQUEST * requests.len();
    }
}
