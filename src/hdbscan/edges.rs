//! The edges of a spanning forest: validation, and a parallel sort by level.

use bytemuck::Zeroable;

use crate::runtime::executor::check_cancelled_periodically;
use crate::runtime::{buffer, parallel};
use crate::util::radix_sort::{self, Bits};
use crate::{Error, Result};

/// Up to this many edges, a comparison sort is faster than building radix keys.
const MAX_COMPARISON_SORT_LEN: usize = 256;

/// An edge of a minimum spanning forest under mutual reachability.
#[derive(Clone, Copy, Debug, PartialEq, Zeroable)]
pub struct Edge {
    /// The indices of the two rows, in either order.
    pub rows: [u32; 2],
    /// Their mutual reachability: the maximum of their distance and their core distances.
    pub level: f64,
}

/// Check every invariant of the edges except the absence of cycles.
pub fn validate_edges(
    edges: &[Edge],
    core_distances: &[f64],
    groups: Option<&[u32]>,
) -> Result<()> {
    let validate_edge = |&Edge { rows, level }: &Edge| {
        let reject = |name, expected, value| Err(Error::Parameter { name, expected, value });
        for row in rows {
            match core_distances.get(row as usize) {
                Some(&core_distance) if level >= core_distance => {}
                Some(core_distance) if !core_distance.is_nan() => {
                    return reject("edge level", "at least the core distances of its rows", level);
                }
                _ => {
                    return reject(
                        "edge row",
                        "the index of a row that is not excluded",
                        row.into(),
                    );
                }
            }
        }
        if groups.is_some_and(|groups| groups[rows[0] as usize] != groups[rows[1] as usize]) {
            return reject("edge row", "in the same group as the other row", rows[1].into());
        }
        Ok(())
    };
    parallel::map(edges.chunks(parallel::get_chunk_len()), |chunk| {
        chunk.iter().try_for_each(validate_edge)
    })
    .into_iter()
    .collect()
}

/// The edges in ascending order of level. Levels must be non-negative.
pub fn sort_edges(edges: Vec<Edge>) -> Vec<Edge> {
    debug_assert!(edges.iter().all(|edge| edge.level >= 0.0));
    if edges.is_sorted_by_key(|edge| edge.level) { edges } else { sort_by_level(&edges) }
}

/// Radix-sort 64-bit keys that hold an edge's index below as many leading bits of its level as fit,
/// then sort the runs in which those bits are equal and the levels are not.
fn sort_by_level(edges: &[Edge]) -> Vec<Edge> {
    // Non-negative floats are ordered like their bit patterns; `abs` maps -0.0 to 0.0.
    let get_level_bits = |edge: &Edge| edge.level.abs().to_bits();
    let first_bits = get_level_bits(&edges[0]);
    let varying_bits =
        edges.iter().fold(1, |bits, edge| bits | (get_level_bits(edge) ^ first_bits));
    let common_prefix_len = varying_bits.leading_zeros();
    let index_width = edges.len().next_power_of_two().ilog2();
    let index_mask = (1 << index_width) - 1;
    let get_prefix = |edge: &Edge| (get_level_bits(edge) << common_prefix_len) & !index_mask;

    let mut keys = buffer::from_fn(edges.len(), |index| get_prefix(&edges[index]) | index as u64);
    let bits = Bits::from_bit(index_width);
    radix_sort::sort(&mut keys, &mut buffer::zeroed(edges.len()), bits);
    let mut sorted = buffer::from_fn(edges.len(), |sorted_index| {
        edges[(keys[sorted_index] & index_mask) as usize]
    });
    drop(keys);

    let mut index = 1;
    while index < sorted.len() {
        check_cancelled_periodically(index);
        if sorted[index - 1].level > sorted[index].level {
            let prefix = get_prefix(&sorted[index]);
            let is_in_run = |edge: &&Edge| get_prefix(edge) == prefix;
            let start = index - sorted[..index].iter().rev().take_while(is_in_run).count();
            index += sorted[index..].iter().take_while(is_in_run).count();
            let run = &mut sorted[start..index];
            if run.len() <= MAX_COMPARISON_SORT_LEN {
                run.sort_unstable_by_key(get_level_bits);
            } else {
                // A prefix has at least 32 bits, so this call sorts by all the remaining ones.
                run.copy_from_slice(&sort_by_level(run));
            }
        }
        index += 1;
    }
    sorted
}
