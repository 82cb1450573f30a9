//! A table of fixed size for what is quick enough to work out again.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// Each key has one slot, and takes it from whichever other key had it. Unlike a hash map, it neither
/// grows with the rare keys nor leaves its outgrown tables as holes in the heap.
pub struct Cache<K, V> {
    /// Each entry has the era in which it was put there.
    slots: Box<[Option<(K, u32, V)>]>,
    era: u32,
}

impl<K: Copy + Hash + PartialEq, V: Copy> Cache<K, V> {
    pub fn new(slots: usize) -> Self {
        Self { slots: vec![None; slots.next_power_of_two()].into(), era: 0 }
    }

    fn position(&self, key: K) -> usize {
        FxBuildHasher.hash_one(key) as usize & (self.slots.len() - 1)
    }

    pub fn get(&self, key: K) -> Option<V> {
        let (held, era, value) = self.slots[self.position(key)]?;
        (held == key && era == self.era).then_some(value)
    }

    pub fn put(&mut self, key: K, value: V) -> V {
        self.slots[self.position(key)] = Some((key, self.era, value));
        value
    }

    /// This takes no time, since it is done whenever a program is loaded.
    pub fn clear(&mut self) {
        self.era = self.era.wrapping_add(1);
        if self.era == 0 {
            self.slots.fill(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_its_own_value_or_none() {
        let mut cache = Cache::new(8);
        (0..100u64).for_each(|key| _ = cache.put(key, 2 * key));
        let held = Vec::from_iter((0..100).filter_map(|key| Some((key, cache.get(key)?))));
        assert!(held.len() == 8 && held.contains(&(99, 198)), "{held:?}");
        assert!(held.iter().all(|(key, value)| *value == 2 * key));
    }

    #[test]
    fn nothing_comes_back_after_clearing_even_when_the_eras_begin_again() {
        let mut cache = Cache::new(8);
        cache.put(1, 1);
        cache.clear();
        assert_eq!(cache.get(1), None);
        cache.era = u32::MAX;
        cache.clear();
        assert_eq!((cache.era, cache.get(1)), (0, None));
    }
}
