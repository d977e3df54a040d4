//! Water-filling: one resource, divided by weight among requests that each have a floor and a ceiling.

/// What one queue asks of one resource.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShareRequest {
    /// Zero for a queue that takes its floor and no more.
    pub(super) weight: f64,
    /// What it takes whatever the others want. It is no more than `ceiling`.
    pub(super) floor: u128,
    pub(super) ceiling: u128,
}

#[expect(clippy::cast_precision_loss, reason = "a level is approximate; `divide` makes the sum exact")]
fn float(units: u128) -> f64 {
    units as f64
}

impl ShareRequest {
    /// What it takes when each unit of weight gets `level`, rounded down.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates, as is wanted")]
    pub(super) fn at(self, level: f64) -> u128 {
        if self.weight == 0.0 {
            self.floor
        } else {
            ((self.weight * level) as u128).clamp(self.floor, self.ceiling)
        }
    }
}

/// The level at which the requests take all of `supply`, and what each takes. The level is infinite if every
/// request is met. Units that do not divide evenly go to the requests nearest to one more, and then to the earlier.
pub(crate) fn divide(supply: u128, requests: &[ShareRequest]) -> (f64, Vec<u128>) {
    let level = level(supply, requests);
    let mut parts: Vec<_> = requests.iter().map(|request| request.at(level)).collect();
    let spare = parts.iter().fold(supply, |spare, part| spare.saturating_sub(*part));
    if spare > 0 && level.is_finite() {
        let shortfall = |index: usize| requests[index].weight.mul_add(level, -float(parts[index]));
        let is_open =
            |index: &usize| requests[*index].weight > 0.0 && parts[*index] < requests[*index].ceiling;
        let mut open: Vec<_> =
            (0..requests.len()).filter(is_open).map(|index| (shortfall(index), index)).collect();
        open.sort_by(|a, b| b.0.total_cmp(&a.0));
        open.into_iter().zip(0..spare).for_each(|((_, index), _)| parts[index] += 1);
    }
    (level, parts)
}

/// Like [`divide`], but the parts add up to no more than `supply`, and to all of it if that much is wanted. Floors that
/// do not fit are lowered in proportion.
pub(super) fn divide_exactly(supply: u128, requests: &[ShareRequest]) -> (f64, Vec<u128>) {
    if requests.iter().fold(0_u128, |sum, request| sum.saturating_add(request.floor)) > supply {
        let in_proportion = |request: &ShareRequest| ShareRequest {
            weight: float(request.floor),
            floor: 0,
            ceiling: request.floor,
        };
        return (0.0, divide_exactly(supply, &requests.iter().map(in_proportion).collect::<Vec<_>>()).1);
    }
    let (level, mut parts) = divide(supply, requests);
    // The level is a float, so parts of many bytes may be off by a few.
    let mut sum = parts.iter().fold(0_u128, |sum, part| sum.saturating_add(*part));
    for (part, request) in parts.iter_mut().zip(requests).filter(|(_, request)| request.weight > 0.0) {
        let mended = part.saturating_add(supply).saturating_sub(sum).clamp(request.floor, request.ceiling);
        sum = sum - std::mem::replace(part, mended) + mended;
    }
    (level, parts)
}

fn level(supply: u128, requests: &[ShareRequest]) -> f64 {
    let sum = |level| requests.iter().fold(0_u128, |sum, request| sum.saturating_add(request.at(level)));
    if sum(f64::INFINITY) <= supply {
        return f64::INFINITY;
    }
    // As the level rises, each request starts to grow at one point and stops at another.
    let growing = requests.iter().filter(|request| request.weight > 0.0 && request.floor < request.ceiling);
    let mut points: Vec<_> = growing
        .flat_map(|request| {
            [
                (float(request.floor) / request.weight, request.weight),
                (float(request.ceiling) / request.weight, -request.weight),
            ]
        })
        .collect();
    points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

    let (mut level, mut slope, mut left) = (0.0, 0.0, float(supply.saturating_sub(sum(0.0))));
    for (point, change) in points {
        let taken = slope * (point - level);
        if slope > 0.0 && taken >= left {
            return level + left / slope;
        }
        (level, slope, left) = (point, slope + change, left - taken);
    }
    level
}
