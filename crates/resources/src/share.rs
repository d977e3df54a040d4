use std::cmp::Ordering;

/// The exact ratio of what is used to what there is. It may exceed one.
///
/// Using none of anything is zero. Using some of nothing is above every other share.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    used: u128,
    total: u128,
}

impl Share {
    /// Nothing is used.
    pub const ZERO: Self = Self::new(0, 1);
    /// Exactly all is used.
    pub const FULL: Self = Self::new(1, 1);

    /// The share that `used` is of `total`.
    pub const fn new(used: u128, total: u128) -> Self {
        Self { used, total: if used == 0 { 1 } else { total } }
    }

    /// The share in whole percent, rounded down and saturating. Some of nothing shows as 100.
    pub fn percent(self) -> u32 {
        if self.total == 0 {
            return 100;
        }
        // Found bit by bit, because `100 * used` may not fit in 128 bits.
        (0..u32::BITS).rev().fold(0, |percent, bit| {
            let higher = percent | (1 << bit);
            if Self::new(higher.into(), 100) <= self { higher } else { percent }
        })
    }

    /// The share as a number to show; infinite for some of nothing. Decide by comparing shares instead.
    #[expect(clippy::cast_precision_loss, reason = "the result is approximate")]
    pub fn to_f64(self) -> f64 {
        self.used as f64 / self.total as f64
    }
}

impl Ord for Share {
    fn cmp(&self, other: &Self) -> Ordering {
        let product = |a: u128, b: u128| {
            let (low, high) = a.carrying_mul(b, 0);
            (high, low)
        };
        product(self.used, other.total).cmp(&product(other.used, self.total))
    }
}

impl PartialOrd for Share {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Share {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Share {}
