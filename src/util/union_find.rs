//! A lock-free concurrent union-find.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A forest in which every parent has a lower priority value than its children. That excludes cycles
/// under any interleaving of threads, and makes each root the member with the lowest value.
///
/// Any parent ever stored for a member remains one of its ancestors, so a stale read only costs an
/// extra step, and relaxed memory ordering suffices.
#[derive(Clone, Copy)]
pub struct UnionFind<'a> {
    pub parents: &'a [AtomicU32],
    /// A fixed, unique priority value for each member.
    pub priorities: &'a [u32],
}

impl UnionFind<'_> {
    /// The root of `member`'s set, with path halving.
    #[inline(always)]
    pub fn find(self, mut member: u32) -> u32 {
        loop {
            let parent = self.parents[member as usize].load(Relaxed);
            let grandparent = self.parents[parent as usize].load(Relaxed);
            if grandparent == parent {
                return parent;
            }
            self.parents[member as usize].store(grandparent, Relaxed);
            member = grandparent;
        }
    }

    /// Merge the sets of `a` and `b`. Returns the new root and the root that it replaced, which are
    /// equal if the sets were already one.
    #[inline(always)]
    pub fn union(self, mut a: u32, mut b: u32) -> (u32, u32) {
        loop {
            (a, b) = (self.find(a), self.find(b));
            if a == b {
                return (a, b);
            }
            let is_a_root = self.priorities[a as usize] < self.priorities[b as usize];
            let (root, child) = if is_a_root { (a, b) } else { (b, a) };
            if self.parents[child as usize].compare_exchange(child, root, Relaxed, Relaxed).is_ok()
            {
                return (root, child);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_unions_are_not_lost() {
        // Every union replaces the root of the same set, so all threads contend for that root.
        const MEMBER_COUNT: u32 = 400_000;
        let priorities: Vec<u32> = (0..MEMBER_COUNT).rev().collect();
        let parents: Vec<_> = (0..MEMBER_COUNT).map(AtomicU32::new).collect();
        let sets = UnionFind { parents: &parents, priorities: &priorities };
        let next_member = AtomicU32::new(1);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while let member @ ..MEMBER_COUNT = next_member.fetch_add(1, Relaxed) {
                        sets.union(0, member);
                    }
                });
            }
        });
        assert!((0..MEMBER_COUNT).all(|member| sets.find(member) == MEMBER_COUNT - 1));
    }
}
