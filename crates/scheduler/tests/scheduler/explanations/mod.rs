//! What the loop says of a pod, and whether that comes true.

mod causes;
mod evicted;
mod good_sense;
mod properties;
mod queries;

use std::sync::Arc;

use bayplan_framework::internal::capped_requests;
use bayplan_framework::model::{PodSpec, Toleration};
use bayplan_framework::testing::HOSTNAME;
use bayplan_objects::ApplicationOrder;
use bayplan_scheduler::{Explanation, Subject, Submission, SuggestedChange, Suggestion};

use crate::harness::{TestCluster, TestPod};

impl TestCluster {
    fn explain(&mut self, name: &str) -> Explanation {
        let answer = self.scheduler.explain(&Subject::new("default", name)).unwrap();
        assert_eq!(self.scheduler.audit(), [""; 0]);
        answer
    }

    /// The pod or, if its gang has yet to start, all members that wait.
    fn starting_with(&self, name: &str) -> Vec<String> {
        let Some(member) = &self.server.pods[name].gang else { return vec![name.to_owned()] };
        let is_member = |pod: &&Submission| pod.gang.as_ref().is_some_and(|other| other.gang == member.gang);
        let (waiting, placed): (Vec<_>, Vec<_>) =
            self.server.pods.values().filter(is_member).partition(|stored| stored.pod.node.is_none());
        if placed.len() < member.spec.as_ref().unwrap().root.min_members as usize {
            waiting.iter().map(|stored| stored.pod.name.to_string()).collect()
        } else {
            vec![name.to_owned()]
        }
    }

    /// Does as a user would who follows the advice.
    fn follow(&mut self, name: &str, remedy: &Suggestion) -> &mut Self {
        let pods = self.starting_with(name);
        for change in &remedy.changes {
            if change.is_own() {
                for name in &pods {
                    self.edit_pod(name, |pod| changed(pod, change));
                }
            } else {
                self.alter(change);
            }
        }
        self
    }

    fn alter(&mut self, change: &SuggestedChange) {
        match change {
            SuggestedChange::Uncordon(node) => _ = self.edit_node(node, |node| node.unschedulable = false),
            SuggestedChange::MovePods(pods) => {
                for pod in pods {
                    self.edit_pod(&pod.name, |mut pod| {
                        pod.submission.movable = Some(true);
                        pod
                    });
                }
            }
            SuggestedChange::EndPods(pods) => pods.iter().for_each(|pod| _ = self.delete(&pod.name)),
            SuggestedChange::AddNodes(like, count) => {
                for number in 0..*count {
                    self.edit_node(like, |node| {
                        (node.name, node.unschedulable) = (format!("new{number}").into(), false);
                        let labels = node.labels.iter().map(|(key, value)| {
                            (key.clone(), if *key == HOSTNAME { &node.name } else { value }.clone())
                        });
                        node.labels = labels.collect();
                    });
                }
            }
            SuggestedChange::RaiseLimit(standing) => {
                self.edit_settings(|settings| {
                    let max = &mut settings.partitions[0].queues.get_mut(&standing.queue).unwrap().max;
                    max.set(standing.resource.clone().unwrap(), standing.needed());
                });
            }
            SuggestedChange::LowerReserved(queue, name, units) => {
                self.edit_settings(|settings| {
                    settings.partitions[0].queues.get_mut(queue).unwrap().reserved.set(name.clone(), *units);
                });
            }
            SuggestedChange::ResumeQueue(queue) => {
                self.edit_settings(|settings| settings.brakes.paused_queues.retain(|paused| paused != queue));
            }
            SuggestedChange::RelaxOrder(queue) => {
                self.edit_settings(|settings| {
                    settings.partitions[0].queues.get_mut(queue).unwrap().order =
                        Some(ApplicationOrder::Fifo);
                });
            }
            _ => panic!("cannot {change}"),
        }
    }
}

fn changed(mut pod: TestPod, change: &SuggestedChange) -> TestPod {
    let mut spec = PodSpec::clone(&pod.submission.pod.shape);
    let gang = pod.submission.gang.as_mut().map(Arc::make_mut);
    match change {
        SuggestedChange::RemoveGates(gates) => spec.gates.retain(|gate| !gates.contains(gate)),
        SuggestedChange::LowerRequest(name, units) => {
            spec.requests = capped_requests(&spec.requests, name, *units);
        }
        SuggestedChange::Tolerate(taint) => {
            spec.tolerations.push(Toleration::new(Some(taint.key.clone()), None, None));
        }
        SuggestedChange::DropNodeSelector(keys) => {
            let all = spec.node_affinity.selector.requirements().iter();
            spec.node_affinity.selector =
                all.filter(|requirement| !keys.contains(&requirement.key)).cloned().collect();
        }
        SuggestedChange::DropPodAffinity => spec.pod_affinity.required.clear(),
        SuggestedChange::DropPodAntiAffinity => spec.pod_anti_affinity.required.clear(),
        SuggestedChange::RaisePriority(priority) => spec.priority = *priority,
        SuggestedChange::DropTopology(_) => gang.unwrap().topology.required = None,
        SuggestedChange::LowerMinimum(least) => {
            Arc::make_mut(gang.unwrap().spec.as_mut().unwrap()).root.min_members =
                (*least).try_into().unwrap();
        }
        _ => panic!("cannot {change}"),
    }
    pod.edit(|pod| pod.shape = spec.into())
}

/// Each as its changes, joined by `+`.
fn advice(answer: &Explanation) -> Vec<String> {
    let text =
        |remedy: &Suggestion| remedy.changes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" + ");
    answer.remedies.iter().map(text).collect()
}
