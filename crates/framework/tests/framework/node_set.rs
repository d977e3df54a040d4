//! `NodeSet`, against the standard library's set.

use std::collections::BTreeSet;

use bayplan_framework::snapshot::{LANES, Mask, NodeId, NodeSet};
use bayplan_framework::testing::Generator;

use crate::rig::{Probe, Rig};

/// From nothing to most of a random span, so that some sets skip blocks and some fill them.
fn some_of(nodes: &[NodeId], random: &mut Generator) -> Vec<NodeId> {
    let span = &nodes[random.below(nodes.len())..];
    (0..random.pick(&[0, 1, 3, 40, 600])).map(|_| random.pick(span)).collect()
}

#[test]
fn it_agrees_with_a_btree_set() {
    let nodes: Vec<_> = Rig::new(Probe::new(), 6 * LANES + 5).snapshot.node_ids().iter().collect();
    for seed in 0..30 {
        let mut random = Generator::new(seed);
        let (mut set, mut model) = (NodeSet::new(), BTreeSet::new());
        for _ in 0..40 {
            let picked = some_of(&nodes, &mut random);
            let (other, other_model) =
                (NodeSet::from_iter(picked.clone()), BTreeSet::from_iter(picked.clone()));
            assert_eq!(set.intersects(&other), !model.is_disjoint(&other_model), "seed {seed}");
            assert_eq!(set == other, model == other_model, "seed {seed}");
            match random.below(5) {
                0 => {
                    for node in picked {
                        set.set(node, true);
                    }
                    model = &model | &other_model;
                }
                1 => {
                    for node in picked {
                        set.set(node, false);
                    }
                    model = &model - &other_model;
                }
                2 => {
                    set.union_with(&other);
                    model = &model | &other_model;
                }
                3 => {
                    set.intersect_with(&other);
                    model = &model & &other_model;
                }
                _ => {
                    let period = 2 + random.below(5);
                    set.retain(|block, _| Mask::from_fn(|lane| block.node(lane).index() % period != 0));
                    model.retain(|node| node.index() % period != 0);
                }
            }
            assert!(set.iter().eq(model.iter().copied()), "seed {seed}");
            assert_eq!((set.len(), set.is_empty()), (model.len(), model.is_empty()), "seed {seed}");
            assert!(nodes.iter().all(|node| set.contains(*node) == model.contains(node)), "seed {seed}");
            assert_eq!(set, model.iter().copied().collect(), "an emptied block must not count; seed {seed}");
        }
    }
}
