//! Large answers that are kept for a while, so that clients that poll one route share the work.

use std::time::{Duration, Instant};

use bayplan_locking::{Mutex, Token, rank};

use super::{Answer, Form, Reply};

const WORTH_KEEPING: usize = 32 << 10;
const MOST_KEPT: usize = 16;
/// Answers are cached for this many times as long as they took to make, which bounds the CPU that polling takes.
const LIFE_PER_COST: u32 = 20;
/// However costly they were, they are cached for at most this many times `Limits::view_time`.
pub(super) const MOST_LIVES: u32 = 5;

pub(super) struct ReplyCache {
    made: Instant,
    entries: Mutex<rank::Leaf, Entries>,
}

#[derive(Default)]
struct Entries {
    replies: Vec<(Form, Reply)>,
    cost: Duration,
}

impl ReplyCache {
    pub(super) fn new() -> Self {
        Self { made: Instant::now(), entries: Mutex::default() }
    }

    pub(super) fn is_fresh(&self, asked: Instant, usual_life: Duration) -> bool {
        let earned = self.entries.lock(&mut Token::root()).cost.saturating_mul(LIFE_PER_COST);
        asked.duration_since(self.made) < earned.clamp(usual_life, usual_life.saturating_mul(MOST_LIVES))
    }

    pub(super) fn answer(&self, form: Form, render: impl FnOnce() -> Answer) -> Answer {
        if let Some((_, reply)) =
            self.entries.lock(&mut Token::root()).replies.iter().find(|kept| kept.0 == form)
        {
            return Ok(reply.clone());
        }
        let (began, reply) = (Instant::now(), render()?);
        let is_worth_keeping = reply.len() >= WORTH_KEEPING;
        let (reply, mut token) = (reply.compressed_if(form.wants_gzip), Token::root());
        let mut entries = self.entries.lock(&mut token);
        if is_worth_keeping && entries.replies.len() < MOST_KEPT {
            entries.replies.push((form, reply.clone()));
            entries.cost += began.elapsed();
        }
        Ok(reply)
    }
}
