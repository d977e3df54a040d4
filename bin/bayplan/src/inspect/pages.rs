//! A list that is served a page at a time.

use bayplan_web::api::Page;

use crate::Failure;

/// The most that a route gives at once.
pub(super) const PAGE_SIZE: usize = 5000;

/// Its first items, until there are at least `enough`, and how many it has in all.
pub(super) async fn read_pages<T>(
    enough: usize,
    mut page_at: impl AsyncFnMut(usize) -> Result<Page<T>, Failure>,
) -> Result<(Vec<T>, usize), Failure> {
    let mut all = Vec::new();
    loop {
        let page = page_at(all.len()).await?;
        let is_last = page.items.is_empty() || all.len() + page.items.len() >= page.total.min(enough);
        all.extend(page.items);
        if is_last {
            return Ok((all, page.total));
        }
    }
}
