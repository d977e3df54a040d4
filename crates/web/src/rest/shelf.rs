//! Large answers that are kept for a while, so that clients that poll one route share the work.

use std::time::{Duration, Instant};

use bayplan_locking::{Mutex, Token, rank};

use super::{Answer, Form, Reply};

const WORTH_KEEPING: usize = 32 << 10;
const MOST_KEPT: usize = 16;
/// Answers last so many times as long as they took to make, which bounds the part of a core that polling takes.
const LIFE_PER_COST: u32 = 20;
/// That makes them last at most so many times their usual life.
pub(super) const MOST_LIVES: u32 = 5;

pub(super) struct Shelf {
    made: Instant,
    stock: Mutex<rank::Leaf, Stock>,
}

#[derive(Default)]
struct Stock {
    replies: Vec<(Form, Reply)>,
    cost: Duration,
}

impl Shelf {
    pub(super) fn new() -> Self {
        Self { made: Instant::now(), stock: Mutex::default() }
    }

    pub(super) fn is_fresh(&self, asked: Instant, usual_life: Duration) -> bool {
        let earned = self.stock.lock(&mut Token::root()).cost.saturating_mul(LIFE_PER_COST);
        asked.duration_since(self.made) < earned.clamp(usual_life, usual_life.saturating_mul(MOST_LIVES))
    }

    pub(super) fn answer(&self, form: Form, render: impl FnOnce() -> Answer) -> Answer {
        if let Some((_, reply)) = self.stock.lock(&mut Token::root()).replies.iter().find(|kept| kept.0 == form)
        {
            return Ok(reply.clone());
        }
        let (began, reply) = (Instant::now(), render()?);
        let is_worth_keeping = reply.len() >= WORTH_KEEPING;
        let (reply, mut token) = (reply.packed_if(form.wants_gzip), Token::root());
        let mut stock = self.stock.lock(&mut token);
        if is_worth_keeping && stock.replies.len() < MOST_KEPT {
            stock.replies.push((form, reply.clone()));
            stock.cost += began.elapsed();
        }
        Ok(reply)
    }
}
