//! `[reservations]` and `[gangs]`.

use std::num::NonZeroUsize;

use bayplan_framework::model::Name;

use crate::batch::{GangDraft, ReservationDraft};
use crate::field::{Field, Table};
use crate::values::node_label_key;

const MOST_HOLDERS: usize = 10_000;
const MOST_LEVELS: usize = 16;

pub(super) fn reservations<'a>(table: &mut Table<'a>, draft: &mut ReservationDraft<'a>) {
    draft.enabled.fill(table.take("enabled"), Field::flag);
    draft.after.fill(table.take("after"), Field::delay);
    draft.backfill.fill(table.take("backfill"), Field::flag);
    draft.lapse_after.fill(table.take("lapse-after"), Field::duration);
    draft.max_percent.fill(table.take("max-percent"), |field| field.integer(1..=100));
    draft
        .max_holders
        .fill(table.take("max-holders"), |field| field.integer(1..=MOST_HOLDERS).and_then(NonZeroUsize::new));
}

pub(super) fn gangs<'a>(table: &mut Table<'a>, draft: &mut GangDraft<'a>) {
    draft.bind_timeout.fill(table.take("bind-timeout"), Field::duration);
    draft.below_minimum_timeout.fill(table.take("below-minimum-timeout"), Field::duration);
    draft.replacement_grace.fill(table.take("replacement-grace"), Field::delay);
    draft.topology_levels.fill(table.take("topology-levels"), |field| Some(levels(field)));
    draft.controller_wait.fill(table.take("controller-wait"), Field::delay);
    draft.priority_classes.fill(table.take("priority-classes"), Field::flag);
    draft.from_owners.fill(table.take("from-owners"), Field::flag);
}

fn levels(list: &Field<'_>) -> Vec<Name> {
    let mut levels = Vec::<Name>::new();
    for field in list.items() {
        match node_label_key(&field).filter(|_| field.is_within(levels.len(), MOST_LEVELS, "levels")) {
            Some(key) if levels.contains(&key) => field.error("this level is listed already; remove one"),
            key => levels.extend(key),
        }
    }
    levels
}
