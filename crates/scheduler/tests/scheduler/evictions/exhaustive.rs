//! Plans on small clusters with taints, selectors and flavors, against a search of all cases.

use bayplan_framework::testing::Generator;
use bayplan_resources::{Limit, ResourceName};
use bayplan_scheduler::{Channel, Event};

use crate::harness::{MODELS, TestCluster, queues_with_flavors, seeds};

const RESOURCES: [&str; 2] = ["cpu", "gpu"];
/// The waiting work is in the first.
const QUEUES: [&str; 3] = ["a", "b", "c"];
const MOST_RUNNING: usize = 10;

/// CPUs and GPUs.
type Size = [usize; 2];

#[derive(Clone, Copy, Debug)]
struct Node {
    size: Size,
    model: &'static str,
    is_tainted: bool,
}

#[derive(Clone, Copy, Debug)]
struct Running {
    size: Size,
    node: usize,
    queue: usize,
    /// The pods of one job are a gang that can spare none.
    job: usize,
    is_lower: bool,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    size: Size,
    model: Option<&'static str>,
    tolerates: bool,
}

#[derive(Debug)]
struct Case {
    queues: Vec<String>,
    /// The GPUs that `a` may have, and that `b` is guaranteed, in the first flavor.
    flavor_max: Option<usize>,
    flavor_guarantee: Option<usize>,
    nodes: Vec<Node>,
    running: Vec<Running>,
    members: Vec<Member>,
}

/// A set of running pods, as bits.
type Gone = usize;

impl Case {
    fn new(random: &mut Generator) -> Self {
        let (flavor_max, flavor_guarantee) =
            (random.one_in(3).then(|| 1 + random.below(5)), random.one_in(3).then_some(2));
        let mut queues = QUEUES.map(|queue| match random.below(4) {
            0 => format!("{queue}: guaranteed cpu={}, gpu={}", 2 + random.below(8), 2 + random.below(4)),
            1 => format!("{queue}: weight 1; guaranteed gpu={}", 2 + random.below(4)),
            _ => format!("{queue}: weight {}", 1 + random.below(3)),
        });
        queues[0].extend(flavor_max.map(|gpus| format!("; max-in {} gpu={gpus}", MODELS[0])));
        queues[1].extend(flavor_guarantee.map(|gpus| format!("; guaranteed-in {} gpu={gpus}", MODELS[0])));
        let size = |random: &mut Generator| [1 + random.below(4), random.pick(&[0, 1, 1, 2, 3])];
        let count = 3 + random.below(2);
        let node = |_| Node {
            size: [random.pick(&[6, 8]), random.pick(&[2, 4])],
            model: random.pick(&MODELS),
            is_tainted: random.one_in(4),
        };
        let nodes = (0..count).map(node).collect();
        let count = 1 + random.below(3);
        let member = |_| Member {
            size: size(random),
            model: random.one_in(3).then(|| random.pick(&MODELS)),
            tolerates: random.one_in(2),
        };
        let members = (0..count).map(member).collect();
        let mut case =
            Self { queues: queues.into(), flavor_max, flavor_guarantee, nodes, running: Vec::new(), members };
        for job in 0..40 {
            let (queue, is_lower) = (random.pick(&[0, 1, 1, 1, 2, 2]), random.one_in(2));
            for _ in 0..random.pick(&[1, 1, 2]) {
                let pod = Running {
                    size: size(random),
                    node: random.below(case.nodes.len()),
                    queue,
                    job,
                    is_lower: is_lower && queue == 0,
                };
                if case.running.len() < MOST_RUNNING && take(case.free(0)[pod.node], pod.size).is_some() {
                    case.running.push(pod);
                }
            }
        }
        case
    }

    fn cluster(&self) -> TestCluster {
        let amount = |[cpu, gpu]: Size| format!("cpu={cpu}, gpu={gpu}");
        let mut cluster = TestCluster::new(queues_with_flavors(
            &self.queues.iter().map(String::as_str).collect::<Vec<_>>(),
        ));
        for (number, node) in self.nodes.iter().enumerate() {
            cluster.model_node(&format!("n{number}"), node.model, &amount(node.size));
            if node.is_tainted {
                cluster.taint(&format!("n{number}"));
            }
        }
        for (number, Running { size, node, queue, job, is_lower }) in self.running.iter().enumerate() {
            let (count, priority) =
                (self.running.iter().filter(|other| other.job == *job).count(), -i32::from(*is_lower));
            let gang = if count > 1 { format!("gang j{job} {count}") } else { String::new() };
            let clauses = format!(
                "{}; queue {}; on n{node}; priority {priority}; {gang}",
                amount(*size),
                QUEUES[*queue]
            );
            cluster.create(&format!("r{number}"), &clauses);
        }
        for (number, Member { size, model, tolerates }) in self.members.iter().enumerate() {
            let clauses = [
                Some(format!("{}; queue a", amount(*size))),
                (self.members.len() > 1).then(|| format!("gang work {}", self.members.len())),
                model.map(|model| format!("selects {model}")),
                tolerates.then(|| "tolerates".to_owned()),
            ];
            cluster
                .create(&format!("w{number}"), &clauses.into_iter().flatten().collect::<Vec<_>>().join("; "));
        }
        cluster
    }

    fn pods(&self, set: Gone) -> impl Iterator<Item = &Running> {
        self.running.iter().enumerate().filter(move |(number, _)| set >> number & 1 == 1).map(|(_, pod)| pod)
    }

    fn used(&self, gone: Gone, is_counted: impl Fn(&Running) -> bool) -> Size {
        sum(self.pods(!gone).filter(|pod| is_counted(pod)).map(|pod| pod.size))
    }

    fn free(&self, gone: Gone) -> Vec<Size> {
        let free = |(number, node): (usize, &Node)| {
            take(node.size, self.used(gone, |pod| pod.node == number)).unwrap()
        };
        self.nodes.iter().enumerate().map(free).collect()
    }

    fn gpus_in_flavor(&self, gone: Gone, queue: usize) -> usize {
        self.used(gone, |pod| pod.queue == queue && self.nodes[pod.node].model == MODELS[0])[1]
    }

    fn fits_without(&self, gone: Gone) -> bool {
        let in_flavor = self.flavor_max.unwrap_or(usize::MAX).saturating_sub(self.gpus_in_flavor(gone, 0));
        self.packs(&self.members, &self.free(gone), in_flavor)
    }

    fn packs(&self, members: &[Member], free: &[Size], in_flavor: usize) -> bool {
        let Some((member, rest)) = members.split_first() else { return true };
        self.nodes.iter().enumerate().any(|(number, node)| {
            let suits = member.model.is_none_or(|model| model == node.model)
                && (member.tolerates || !node.is_tainted);
            let in_flavor = in_flavor.checked_sub(if node.model == MODELS[0] { member.size[1] } else { 0 });
            take(free[number], member.size).zip(in_flavor).is_some_and(|(left, in_flavor)| {
                suits
                    && self.packs(rest, &[&free[..number], &[left], &free[number + 1..]].concat(), in_flavor)
            })
        })
    }

    /// Every set of running pods that breaks no gang.
    fn victim_sets(&self) -> impl Iterator<Item = Gone> {
        (0..1 << self.running.len()).filter(|gone| {
            self.pods(*gone).all(|victim| self.pods(!gone).all(|other| other.job != victim.job))
        })
    }

    /// Whether the work is sure to be allowed these victims: by priority in its own queue, or because it stays within
    /// all its entitlements while their queues stay at all of theirs.
    fn is_allowed(&self, gone: Gone, entitled: &[Limit]) -> bool {
        let compare = |queue: usize, used: Size, asked: Size| {
            let each = RESOURCES.into_iter().zip(used).zip(asked).filter(|(_, asked)| *asked > 0);
            let each = each.filter_map(move |((name, used), _)| {
                let units = used as u128 * if name == "cpu" { 1000 } else { 1 };
                Some(units.cmp(&entitled[queue].get(&ResourceName::new(name))?))
            });
            each.collect::<Vec<_>>()
        };
        let size = sum(self.members.iter().map(|member| member.size));
        let own = compare(0, sum([size, self.used(0, |pod| pod.queue == 0)]), size);
        let is_owed = !own.is_empty() && own.iter().all(|order| order.is_le());
        self.pods(gone).all(|victim| {
            let left = compare(victim.queue, self.used(gone, |pod| pod.queue == victim.queue), victim.size);
            let is_shielded = victim.queue == 1
                && self.nodes[victim.node].model == MODELS[0]
                && Some(self.gpus_in_flavor(gone, 1)) < self.flavor_guarantee;
            victim.is_lower
                || (victim.queue > 0 && is_owed && !is_shielded && left.iter().all(|order| order.is_ge()))
        })
    }
}

fn sum(sizes: impl IntoIterator<Item = Size>) -> Size {
    sizes.into_iter().fold([0, 0], |sum, size| [sum[0] + size[0], sum[1] + size[1]])
}

fn take(room: Size, size: Size) -> Option<Size> {
    Some([room[0].checked_sub(size[0])?, room[1].checked_sub(size[1])?])
}

/// Returns whether anything was evicted.
fn check_seed(seed: u64) -> bool {
    let case = Case::new(&mut Generator::new(seed));
    let mut cluster = case.cluster();
    cluster.send(Event::Unsynced(Channel::Nodes)).step();
    let entitled = QUEUES.map(|queue| cluster.queue(queue).entitled);
    let timeline = cluster.send(Event::Synced(Channel::Nodes)).run(20).timeline();
    let context = format!("seed {seed}: {timeline}\n{entitled:?}\n{case:?}");

    let numbers =
        cluster.server.evictions.iter().map(|eviction| eviction.victim.name[1..].parse::<usize>().unwrap());
    let (gone, has_started) =
        (numbers.fold(0, |gone, number| gone | 1 << number), cluster.waiting().count() == 0);
    if has_started {
        assert!(
            case.fits_without(gone) && case.victim_sets().any(|set| set == gone),
            "it is unsound; {context}"
        );
        let mut fewer = case.victim_sets().filter(|set| *set != gone && set & gone == *set);
        assert!(!fewer.any(|set| case.fits_without(set)), "a victim is needless; {context}");
        assert!(
            case.pods(gone).all(|victim| victim.queue > 0 || victim.is_lower),
            "a victim is its equal; {context}"
        );
    } else {
        assert_eq!(gone, 0, "it has evicted in vain; {context}");
        let missed =
            case.victim_sets().find(|set| case.is_allowed(*set, &entitled) && case.fits_without(*set));
        assert!(missed.is_none(), "it would start without {:b}; {context}", missed.unwrap());
    }
    gone != 0
}

#[test]
fn work_starts_if_any_allowed_victims_make_room_and_takes_none_that_it_does_not_need() {
    assert!(5 * seeds(300).filter(|seed| check_seed(*seed)).count() > seeds(300).count());
}
