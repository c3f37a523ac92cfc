//! The blocks of a scan, and the order of their pairs: near ones first, so that thresholds shrink early.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::visitor::Role;
use crate::index::points::IndexedPoints;
use crate::index::storage::projected_box::ProjectedBox;
use crate::runtime::{buffer, parallel};
use crate::search::Search;
use crate::util::mask::LANES;

/// One word has a bit for each tile. Loading a block takes a few percent of the time of comparing two.
const MAX_BLOCK_LEN: usize = LANES * u64::BITS as usize;
/// The least number of pairs of blocks for each thread, which balances their load.
const TASKS_PER_THREAD: usize = 16;
/// The component of points that have several. It equals no other.
pub const MIXED_COMPONENTS: u32 = u32::MAX - 1;

/// Points of one group, and what decides whether to load them at all.
pub struct BlockSummary<'a> {
    pub points: &'a [u32],
    group_index: usize,
    pub bounds: ProjectedBox,
    /// As of the last time that the block was loaded.
    max_radius: AtomicU32,
    /// By [`Role`].
    components: [AtomicU32; 2],
}

impl BlockSummary<'_> {
    pub fn update(&self, role: Role, max_radius: f32, component: u32) {
        self.max_radius.store(max_radius.to_bits(), Relaxed);
        self.components[role as usize].store(component, Relaxed);
    }

    pub fn get_max_radius(&self) -> f32 {
        f32::from_bits(self.max_radius.load(Relaxed))
    }

    pub fn get_component(&self, role: Role) -> u32 {
        self.components[role as usize].load(Relaxed)
    }
}

/// The reference blocks of one query block. They are taken from `nearest` down, cyclically.
struct BlockRow {
    blocks: Range<usize>,
    nearest: usize,
}

/// The next task of a [`Schedule`]. Each round gives every query block one reference block.
#[derive(Default)]
pub struct Cursor {
    round: usize,
    query_block: usize,
}

pub struct Schedule<'a> {
    pub is_triangle: bool,
    pub task_count: usize,
    query_blocks: Vec<BlockSummary<'a>>,
    /// Empty in a triangle, whose query blocks have both roles.
    reference_blocks: Vec<BlockSummary<'a>>,
    rows: Vec<BlockRow>,
    round_count: usize,
}

impl<'a> Schedule<'a> {
    pub fn triangle(search: &Search, points: &'a [u32]) -> Self {
        let block_len = choose_block_len(points.len() * points.len() / 2);
        let blocks = split_into_blocks(search.queries, points, block_len, f32::INFINITY);
        let rows = blocks.iter().enumerate().map(|(index, block)| BlockRow {
            blocks: find_adjacent_blocks(search, block, &blocks).start..index + 1,
            nearest: index,
        });
        Self::new(true, buffer::collect_exact(rows), blocks, Vec::new())
    }

    pub fn rectangle(search: &Search, queries: &'a [u32], references: &'a [u32]) -> Self {
        let block_len = choose_block_len(queries.len() * references.len());
        let query_blocks = split_into_blocks(search.queries, queries, block_len, f32::INFINITY);
        let reference_blocks = split_into_blocks(search.references, references, block_len, -1.0);
        let rows = parallel::map(&query_blocks, |block| {
            let blocks = find_adjacent_blocks(search, block, &reference_blocks);
            let nearest = blocks.clone().min_by_key(|&other| {
                block.bounds.measure_center_offset(&reference_blocks[other].bounds).to_bits()
            });
            BlockRow { blocks, nearest: nearest.unwrap_or_default() }
        });
        Self::new(false, rows, query_blocks, reference_blocks)
    }

    fn new(
        is_triangle: bool,
        rows: Vec<BlockRow>,
        query_blocks: Vec<BlockSummary<'a>>,
        reference_blocks: Vec<BlockSummary<'a>>,
    ) -> Self {
        let lengths = rows.iter().map(|row| row.blocks.len());
        let (task_count, round_count) = (lengths.clone().sum(), lengths.max().unwrap_or(0));
        Self { is_triangle, task_count, query_blocks, reference_blocks, rows, round_count }
    }

    /// The next query block and its reference block.
    pub fn take_task(&self, cursor: &mut Cursor) -> Option<(&BlockSummary<'a>, &BlockSummary<'a>)> {
        let references = if self.is_triangle { &self.query_blocks } else { &self.reference_blocks };
        while cursor.round < self.round_count {
            let Cursor { round, query_block } = *cursor;
            cursor.query_block = (query_block + 1) % self.rows.len();
            cursor.round += usize::from(cursor.query_block == 0);
            let BlockRow { blocks, nearest } = &self.rows[query_block];
            if round < blocks.len() {
                let offset = (nearest - blocks.start + blocks.len() - round) % blocks.len();
                return Some((&self.query_blocks[query_block], &references[blocks.start + offset]));
            }
        }
        None
    }
}

fn choose_block_len(pair_count: usize) -> usize {
    let task_pair_count = pair_count / (TASKS_PER_THREAD * parallel::get_thread_count());
    task_pair_count.isqrt().next_multiple_of(LANES).clamp(2 * LANES, MAX_BLOCK_LEN)
}

fn split_into_blocks<'a>(
    indexed: &IndexedPoints,
    mut points: &'a [u32],
    block_len: usize,
    max_radius: f32,
) -> Vec<BlockSummary<'a>> {
    let layout = &indexed.layout;
    let parts = layout.groups.iter().enumerate().flat_map(|(group_index, group)| {
        let end = layout.start(group.tiles.end);
        let members;
        (members, points) =
            points.split_at(points.partition_point(|&point| (point as usize) < end));
        members.chunks(block_len).map(move |points| (group_index, points))
    });
    parallel::map(parts, |(group_index, points)| {
        let mut bounds = ProjectedBox::EMPTY;
        for run in points.chunk_by(|a, b| a / LANES as u32 == b / LANES as u32) {
            bounds.include(&indexed.prefixes.headers[run[0] as usize / LANES].bounds);
        }
        BlockSummary {
            points,
            group_index,
            bounds,
            max_radius: max_radius.to_bits().into(),
            components: [MIXED_COMPONENTS; 2].map(AtomicU32::new),
        }
    })
}

/// Those of `references` whose groups may hold a neighbor of a point of the query `block`.
fn find_adjacent_blocks(
    search: &Search,
    block: &BlockSummary,
    references: &[BlockSummary],
) -> Range<usize> {
    let Some(own_group) = search.find_reference_group(block.group_index) else { return 0..0 };
    let groups = search.index.get_adjacent_groups(own_group);
    let find_first = |group| references.partition_point(|other| other.group_index < group);
    find_first(groups.start)..find_first(groups.end)
}
