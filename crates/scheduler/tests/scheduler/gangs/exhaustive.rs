//! Holds small random trees to a search of all cases.

use bayplan_scheduler::Topology;
use fastrand::Rng;

use super::*;
use crate::harness::seeds;

/// Node `n` is in rack `n / 2` and in block `n / 4`.
const LEVELS: [(&str, usize); 2] = [("block", 4), ("rack", 2)];

#[derive(Debug)]
struct Tree {
    name: String,
    min_members: usize,
    min_parts: Option<usize>,
    required: Option<(&'static str, usize)>,
    parts: Vec<Self>,
}

impl Tree {
    /// A part's name starts with its parent's.
    fn random(rng: &mut Rng, name: String) -> Self {
        let count = [rng.usize(1..=3), rng.usize(0..=2) * rng.usize(0..=1), 0][name.len() - 1];
        let parts = (0..count).map(|number| Self::random(rng, format!("{name}{number}"))).collect();
        let required = LEVELS.get(rng.usize(0..4)).copied();
        Self { name, min_members: 0, min_parts: None, required, parts }
    }

    fn names(&self) -> Vec<String> {
        self.parts.iter().flat_map(Self::names).chain([self.name.clone()]).collect()
    }

    /// With `is_rigid`, every member is needed.
    fn set_minimums(&mut self, rng: &mut Rng, members: &[Member], is_rigid: bool) {
        let count = members.iter().filter(|member| member.part.starts_with(&self.name)).count();
        self.min_members = if is_rigid { count } else { rng.usize(0..=count) };
        self.min_parts = (!is_rigid && rng.bool()).then(|| rng.usize(0..=self.parts.len()));
        self.parts.iter_mut().for_each(|part| part.set_minimums(rng, members, is_rigid));
    }

    fn spec(&self) -> Part {
        let mut part = Part::new(self.min_members.try_into().unwrap());
        part.min_parts = self.min_parts.map(|count| count.try_into().unwrap());
        part.topology = self.required.map(|(key, _)| Topology::required(key)).unwrap_or_default();
        part.with_parts(self.parts.iter().map(|part| (part.name.as_str().into(), part.spec())))
    }

    fn nodes(&self, members: &[Member], nodes: &[Option<usize>]) -> Vec<usize> {
        let own = members.iter().zip(nodes).filter(|(member, _)| member.part.starts_with(&self.name));
        own.filter_map(|(_, node)| *node).collect()
    }

    fn is_whole(&self, members: &[Member], nodes: &[Option<usize>]) -> bool {
        let whole = self.parts.iter().filter(|part| part.is_whole(members, nodes));
        self.nodes(members, nodes).len() >= self.min_members
            && match self.min_parts {
                None => whole.count() == self.parts.len(),
                Some(least) => whole.filter(|part| !part.nodes(members, nodes).is_empty()).count() >= least,
            }
    }

    /// Whether each part that has a member on a node is whole, and within its domain.
    fn is_sound(&self, members: &[Member], nodes: &[Option<usize>]) -> bool {
        let own = self.nodes(members, nodes);
        own.is_empty()
            || (self.is_whole(members, nodes)
                && self
                    .required
                    .is_none_or(|(_, width)| own.iter().all(|node| node / width == own[0] / width))
                && self.parts.iter().all(|part| part.is_sound(members, nodes)))
    }
}

#[derive(Debug)]
struct Member {
    part: String,
    cpus: usize,
}

#[derive(Debug)]
struct Case {
    tree: Tree,
    members: Vec<Member>,
    capacities: Vec<usize>,
    /// The node of each pod of one CPU that runs already.
    others: Vec<usize>,
}

impl Case {
    fn random(seed: u64, is_rigid: bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut tree = Tree::random(rng, "g".to_owned());
        let (names, largest) = (tree.names(), rng.usize(1..=3));
        let member = |rng: &mut Rng| Member {
            part: names[rng.usize(..names.len())].clone(),
            cpus: rng.usize(1..=largest),
        };
        let members: Vec<_> = (0..rng.usize(2..=6)).map(|_| member(rng)).collect();
        tree.set_minimums(rng, &members, is_rigid);
        let capacities: Vec<_> = (0..rng.usize(3..=6)).map(|_| rng.usize(1..=4)).collect();
        let others =
            capacities.iter().enumerate().flat_map(|(node, cpus)| vec![node; rng.usize(0..=*cpus)]).collect();
        Self { tree, members, capacities, others }
    }

    /// Whether the gang could start beside those of the others that `stays` accepts.
    fn can_start(&self, stays: impl Fn(usize) -> bool) -> bool {
        let mut free = self.capacities.clone();
        self.others
            .iter()
            .enumerate()
            .filter(|(other, _)| stays(*other))
            .for_each(|(_, node)| free[*node] -= 1);
        self.can_go_on(&mut Vec::new(), &free)
    }

    fn can_go_on(&self, nodes: &mut Vec<Option<usize>>, free: &[usize]) -> bool {
        let Some(Member { cpus, .. }) = self.members.get(nodes.len()) else {
            return nodes.iter().any(Option::is_some) && self.tree.is_sound(&self.members, nodes);
        };
        let options: Vec<_> =
            (0..free.len()).filter(|node| free[*node] >= *cpus).map(Some).chain([None]).collect();
        options.into_iter().any(|node| {
            let mut free = free.to_vec();
            if let Some(node) = node {
                free[node] -= cpus;
            }
            nodes.push(node);
            let can = self.can_go_on(nodes, &free);
            nodes.pop();

            can
        })
    }

    /// Each member's node, and the others that were evicted.
    fn run(&self, priority: i32) -> (Vec<Option<usize>>, Vec<usize>) {
        let mut settings = plain();
        settings.gangs.topology_levels = LEVELS.map(|(key, _)| key.into()).to_vec();
        let mut cluster = TestCluster::new(settings);
        for (number, cpus) in self.capacities.iter().enumerate() {
            let bare = node(&format!("n{number}"), &format!("cpu={cpus}"));
            cluster.node(
                LEVELS.iter().fold(bare, |node, (key, width)| node.label(key, &(number / width).to_string())),
            );
        }
        for (number, node) in self.others.iter().enumerate() {
            cluster.create(&format!("o{number}"), &format!("cpu=1; on n{node}"));
        }
        let mut membership = gang("g", 0);
        membership.spec = Some(Arc::new(self.tree.spec().into()));
        for (number, Member { part, cpus }) in self.members.iter().enumerate() {
            let member = pod(&format!("m{number}"), &format!("cpu={cpus}")).priority(priority);
            cluster.submit_member(&in_role(&membership, part), member);
        }
        cluster.run(120);
        let node_of = |number| {
            cluster.server.pods[format!("m{number}").as_str()]
                .pod
                .node
                .as_ref()
                .map(|node| node[1..].parse().unwrap())
        };
        let victims = cluster.victims();
        (
            (0..self.members.len()).map(node_of).collect(),
            victims.split_whitespace().map(|name| name[1..].parse().unwrap()).collect(),
        )
    }
}

#[test]
fn a_tree_starts_if_any_choice_of_members_and_nodes_would_do() {
    let mut outcomes = [0; 2];
    for seed in seeds(300) {
        let case = Case::random(seed, seed % 3 == 0);
        let (nodes, _) = case.run(0);
        let has_started = nodes.iter().any(Option::is_some);
        assert!(case.tree.is_sound(&case.members, &nodes), "seed {seed}: {nodes:?} in {case:?}");
        assert_eq!(has_started, case.can_start(|_| true), "seed {seed}: {case:?}");
        outcomes[usize::from(has_started)] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 0));
}

#[test]
fn a_tree_evicts_if_that_would_do_and_takes_no_needless_victim() {
    let mut evicted = 0;
    for seed in seeds(200) {
        let is_rigid = seed % 2 == 0;
        let case = Case::random(seed, is_rigid);
        let (nodes, victims) = case.run(5);
        assert!(case.tree.is_sound(&case.members, &nodes), "seed {seed}: {nodes:?} in {case:?}");
        assert_eq!(nodes.iter().any(Option::is_some), case.can_start(|_| false), "seed {seed}: {case:?}");
        // Members beyond the minimum have victims of their own.
        for spared in victims.iter().filter(|_| is_rigid) {
            let stays = |other| other == *spared || !victims.contains(&other);
            assert!(!case.can_start(stays), "seed {seed}: {spared} of {victims:?} is needless in {case:?}");
        }
        evicted += victims.len();
    }
    assert!(evicted > 0);
}
