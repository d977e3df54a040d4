//! What lies between a replica and the API server.

use std::fmt;
use std::time::Duration;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::Request;
use bayplan_scheduler::History;
use fastrand::Rng;
use k8s_openapi::api::coordination::v1::LeaseSpec;

use crate::cluster::Lease;
use crate::environment::{Due, Environment};
use crate::replica::{Input, ReplicaId, Requester};
use crate::timeline::Time;

/// The API server gives up on a request after this long, so none takes effect later.
const SERVER_TIMEOUT: Duration = Duration::from_mins(1);
const LONGEST_LAG: Duration = Duration::from_secs(8);

/// How often faults happen. The default has none: everything arrives within milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRates {
    /// The chance that a message, a thread or a controller is held up for up to seconds.
    pub delays: f64,
    /// The chance that a request or its answer is refused or lost.
    pub failures: f64,
    /// The chance that a watch brings an event twice.
    pub repeats: f64,
    /// The chance that a kubelet rejects a pod, or takes far too long to stop one.
    pub bad_kubelets: f64,
    /// The pause between the objects of a list, as if each were a page.
    pub page_time: Duration,
}

impl FaultRates {
    pub(crate) fn lag(&self, rng: &mut Rng) -> Duration {
        if rng.f64() < self.delays {
            up_to(rng, LONGEST_LAG)
        } else {
            Duration::from_micros(rng.u64(200..3000))
        }
    }

    fn delivery(&self, rng: &mut Rng) -> Delivery {
        let lag = self.lag(rng);
        if rng.f64() >= self.failures {
            return Delivery::Answered { there: lag, back: self.lag(rng) };
        }
        let lands = [None, Some(lag / 2), Some(up_to(rng, SERVER_TIMEOUT))][rng.usize(..3)];
        match rng.u8(..5) {
            0 | 1 => {
                Delivery::Failed { lands: None, after: lag, code: Some([401, 403, 429][rng.usize(..3)]) }
            }
            2 => Delivery::Failed { lands, after: lag, code: Some([500, 503, 504][rng.usize(..3)]) },
            3 => Delivery::Failed { lands, after: lag, code: None },
            _ => Delivery::Failed { lands, after: Duration::MAX, code: None },
        }
    }
}

/// A time up to `longest`. Short ones are likelier, since races are close.
pub(crate) fn up_to(rng: &mut Rng, longest: Duration) -> Duration {
    let part = rng.f64();
    longest.mul_f64(part * part * part)
}

/// What becomes of one request.
#[derive(Clone, Copy, Debug)]
pub enum Delivery {
    /// It arrives, and the server's answer comes back.
    Answered {
        /// The time of the way there.
        there: Duration,
        /// That of the way back.
        back: Duration,
    },
    /// Its sender gets an error.
    Failed {
        /// When it takes effect all the same, if it does.
        lands: Option<Duration>,
        /// When the error comes.
        after: Duration,
        /// Its HTTP status; none if the connection breaks.
        code: Option<u16>,
    },
}

impl Delivery {
    const LOST: Self = Self::Failed { lands: None, after: Duration::MAX, code: None };

    /// The same, as seen by a sender that gives up after `timeout`.
    fn within(self, timeout: Duration) -> Self {
        match self {
            Self::Answered { there, back } if there + back > timeout => {
                Self::Failed { lands: Some(there), after: timeout, code: None }
            }
            Self::Failed { lands, after, .. } if after > timeout => {
                Self::Failed { lands, after: timeout, code: None }
            }
            timely => timely,
        }
    }
}

pub(crate) enum Call {
    Write(Request),
    Store(History),
    LoadHistory,
    GetLease,
    /// It holds only while the lease is at this version.
    PutLease(Lease),
}

impl Call {
    pub(crate) fn is_bind(&self) -> bool {
        matches!(self, Self::Write(request) if request.path.ends_with("/binding"))
    }

    /// Whether only the leader may make it.
    pub(crate) fn needs_lease(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Store(_))
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(Request { verb, path, .. }) => {
                write!(f, "{verb:?} {}", path.split_once("/default/").map_or(&**path, |(_, rest)| rest))
            }
            Self::Store(_) => f.write_str("Store history"),
            Self::LoadHistory => f.write_str("Get history"),
            Self::GetLease => f.write_str("Get lease"),
            Self::PutLease(Lease { spec: LeaseSpec { holder_identity: None, .. }, .. }) => {
                f.write_str("Release lease")
            }
            Self::PutLease(_) => f.write_str("Claim lease"),
        }
    }
}

pub(crate) enum Answer {
    Done,
    History(Option<History>),
    Lease(Box<Lease>),
}

pub(crate) type Reply = Result<Answer, ApiError>;

/// A call on its way to the server.
pub(crate) struct SentCall {
    pub(crate) call: Call,
    pub(crate) from: ReplicaId,
    pub(crate) sent: Time,
    /// The lease's term when it was sent.
    pub(crate) term: u64,
    /// Who waits for the answer, and how long that takes to get there.
    pub(crate) return_to: Option<(Requester, Duration)>,
}

/// One replica's way to the server.
#[derive(Clone, Copy)]
pub(crate) struct Connection {
    pub(crate) owner: ReplicaId,
    pub(crate) cut_until: Time,
}

impl Connection {
    /// Sends `call`. Exactly one reply comes for `requester`, within `timeout`.
    pub(crate) fn send(
        self,
        environment: &mut Environment,
        call: Call,
        requester: Requester,
        timeout: Duration,
    ) {
        let delivery = match call.is_bind().then(|| environment.bind_deliveries.pop_front()).flatten() {
            Some(delivery) => delivery,
            None if environment.now() < self.cut_until => Delivery::LOST,
            None => environment.fault_rates.delivery(&mut environment.rng),
        };
        let (lands, return_to) = match delivery.within(timeout) {
            Delivery::Answered { there, back } => {
                if call.needs_lease() {
                    environment.note(self.owner, format_args!("sends {call}"));
                }
                (Some(there), Some((requester, back)))
            }
            failure @ Delivery::Failed { lands, after, code } => {
                environment.note(self.owner, format_args!("sends {call}: {failure:.3?}"));
                environment.count(if lands.is_some() {
                    "requests stored but failed"
                } else {
                    "requests failed"
                });
                let error = match code {
                    Some(code) => ApiError::Status { code, message: "a fault".to_owned() },
                    None => ApiError::Unanswered("a fault".to_owned()),
                };
                environment
                    .timeline
                    .after(after, Due::Input(self.owner, Input::Reply(requester, Err(error))));
                (lands, None)
            }
        };
        if let Some(there) = lands {
            let sent_call = SentCall {
                call,
                from: self.owner,
                sent: environment.now(),
                term: environment.cluster.term,
                return_to,
            };
            environment.timeline.after(there, Due::Arrival(Box::new(sent_call)));
        }
    }
}
