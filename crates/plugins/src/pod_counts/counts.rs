//! A number of pods for each domain.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::topology::Domain;

/// Domains in a page. Sixteen counts fill one cache line.
const PAGE: usize = 16;

/// Pages exist only where something was counted, so a small Deployment counted by host name takes
/// little memory in a large cluster.
pub(super) struct DomainCounts {
    /// Where each page starts in `cells`. Pages that do not exist point at the first, which is all zeros.
    pages: Vec<u32>,
    cells: Vec<u32>,
    /// How many domains have each count above zero.
    histogram: BTreeMap<u32, usize>,
    /// How many domains have a count above zero.
    populated: usize,
}

impl Default for DomainCounts {
    fn default() -> Self {
        Self { pages: Vec::new(), cells: vec![0; PAGE], histogram: BTreeMap::new(), populated: 0 }
    }
}

impl DomainCounts {
    #[inline]
    pub(super) fn get(&self, domain: Domain) -> u32 {
        let page = self.pages.get(domain.index() / PAGE).copied().unwrap_or(0);
        self.cells[page as usize + domain.index() % PAGE]
    }

    pub(super) fn is_zero(&self) -> bool {
        self.populated == 0
    }

    /// The lowest count, given that there are `domains` domains in all. It is zero if any of them has no pod.
    pub(super) fn lowest(&self, domains: usize) -> u32 {
        self.histogram.keys().next().filter(|_| self.populated >= domains).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, domain: Domain, change: i32) {
        let page = domain.index() / PAGE;
        if self.pages.len() <= page {
            self.pages.resize(page + 1, 0);
        }
        if self.pages[page] == 0 {
            self.pages[page] = u32::try_from(self.cells.len()).unwrap_or(u32::MAX);
            self.cells.extend([0; PAGE]);
        }
        let cell = &mut self.cells[self.pages[page] as usize + domain.index() % PAGE];
        if let Entry::Occupied(domains) = self.histogram.entry(*cell).and_modify(|domains| *domains -= 1) {
            self.populated -= 1;
            if *domains.get() == 0 {
                domains.remove();
            }
        }
        *cell = cell.saturating_add_signed(change);
        if *cell > 0 {
            *self.histogram.entry(*cell).or_default() += 1;
            self.populated += 1;
        }
    }
}
