use super::Hook;

/// Some of a profile's plugins, by slot.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PluginSet(u128);

impl PluginSet {
    pub(crate) fn insert(&mut self, slot: usize) {
        self.0 |= 1 << slot;
    }

    /// Those of `hooks` whose plugins are not in this set.
    pub(crate) fn exclude_from<T>(self, hooks: &[Hook<T>]) -> impl DoubleEndedIterator<Item = &Hook<T>> {
        hooks.iter().filter(move |hook| !self.contains(hook.slot))
    }

    pub(crate) fn contains(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        let mut bits = self.0;
        std::iter::from_fn(move || {
            let slot = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(slot)
        })
    }
}

impl FromIterator<usize> for PluginSet {
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        Self(slots.into_iter().fold(0, |bits, slot| bits | 1 << slot))
    }
}
