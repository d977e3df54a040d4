//! Priority classes.

use bayplan_scheduler::Event;

use super::{Conversion, sealed};
use crate::wire::{self, Meta};

impl sealed::Convert for wire::PriorityClass {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        Event::PriorityClass(conversion.name(&self.metadata.name), Some(self.value))
    }

    fn removal(meta: &Meta) -> Event {
        Event::PriorityClass(meta.name.as_str().into(), None)
    }
}
