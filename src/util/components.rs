//! Connected components of an edge list.

use std::sync::atomic::AtomicU32;

use super::union_find::UnionFind;
use crate::runtime::{buffer, executor};
use crate::{Error, MAX_ROWS, Result};

/// The lowest node of each node's component, for the undirected edges `(sources[i], targets[i])`.
///
/// # Errors
/// If the slices differ in length, a node is not below `node_count`, `node_count` is above
/// [`MAX_ROWS`], or memory runs out.
pub fn find_components(node_count: usize, sources: &[i64], targets: &[i64]) -> Result<Vec<i64>> {
    if node_count > MAX_ROWS {
        return Err(Error::TooManyRows(node_count));
    }
    Error::check_length("targets", targets.len(), sources.len())?;
    for (name, nodes) in [("sources", sources), ("targets", targets)] {
        if let Some(&node) = nodes.iter().find(|node| !(0..node_count as i64).contains(node)) {
            let expected = "non-negative and below node_count";
            return Err(Error::Parameter { name, expected, value: node as f64 });
        }
    }
    executor::catch_error(|| {
        let nodes = buffer::collect_exact(0..node_count as u32);
        let mut parents = buffer::copy(&nodes);
        let sets =
            UnionFind { parents: AtomicU32::from_mut_slice(&mut parents), priorities: &nodes };
        for (&source, &target) in sources.iter().zip(targets) {
            sets.union(source as u32, target as u32);
        }
        Ok(buffer::from_fn(node_count, |node| sets.find(node as u32).into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_maps_to_the_lowest_of_its_component() {
        assert_eq!(find_components(6, &[5, 3, 4, 2], &[3, 1, 0, 2]), Ok(vec![0, 1, 2, 1, 0, 1]));
    }

    #[test]
    fn node_out_of_range_is_rejected() {
        let error = find_components(2, &[0], &[2]).unwrap_err();
        assert_eq!(error.get_argument(), Some("targets"));
    }
}
