//! HDBSCAN from its definition: Prim's algorithm on a full matrix, then one step per level.

use gridscan::{Edge, HdbscanClustering, HdbscanParams, Hierarchy, Runner, SelectionMethod};

/// Every weight times this is an integer.
const SCALE: f64 = (1u64 << 60) as f64;

/// [`HdbscanParams`] with readable fields.
#[derive(Clone, Copy, Debug)]
pub struct SelectionOptions {
    pub min_cluster_size: u64,
    pub method: SelectionMethod,
    pub epsilon: f64,
    pub max_cluster_size: u64,
    pub allow_single_cluster: bool,
}

impl SelectionOptions {
    pub fn to_params(self) -> gridscan::Result<HdbscanParams> {
        HdbscanParams::new(self.min_cluster_size)?
            .cluster_selection_method(self.method)
            .allow_single_cluster(self.allow_single_cluster)
            .cluster_selection_epsilon(self.epsilon)?
            .max_cluster_size(self.max_cluster_size)
    }
}

pub struct HierarchyReference {
    pub core_distances: Vec<f64>,
    /// A minimum spanning forest, in the order in which Prim's algorithm finds it.
    pub edges: Vec<Edge>,
    weights: Vec<f64>,
    groups: Vec<u32>,
}

#[derive(Default)]
struct Cluster {
    parent: Option<usize>,
    children: Vec<usize>,
    /// The rows at birth.
    rows: Vec<usize>,
    birth_level: f64,
    end_level: f64,
    stability: f64,
}

/// The condensed tree of one group. The root has index 0.
struct Tree {
    clusters: Vec<Cluster>,
    /// The last cluster of each row of the group, and the level at which the row leaves it.
    exits: Vec<(usize, f64)>,
    zero_level_lambda: f64,
}

impl HierarchyReference {
    /// `distance` is symmetric. It is NaN for rows of different groups and for an excluded row, also
    /// to itself. `weights` are multiples of 2^-60, which can be summed exactly.
    pub fn new(
        row_count: usize,
        distance: impl Fn(usize, usize) -> f64,
        min_samples: u64,
        weights: Option<&[f64]>,
        groups: Option<&[u32]>,
    ) -> Self {
        let mut reference = Self {
            core_distances: Vec::new(),
            edges: Vec::new(),
            weights: weights.map_or(vec![1.0; row_count], <[f64]>::to_vec),
            groups: groups.map_or(vec![0; row_count], <[u32]>::to_vec),
        };
        let compute_core_distance = |row: usize| {
            if distance(row, row).is_nan() {
                return f64::NAN;
            }
            let neighbors =
                (0..row_count).map(|other| (distance(row, other), reference.weights[other]));
            find_k_distance(neighbors.filter(|(distance, _)| !distance.is_nan()), min_samples)
        };
        let cores: Vec<f64> = (0..row_count).map(compute_core_distance).collect();

        // For each row outside the forest, its lowest edge into the forest.
        let mut frontier: Vec<Edge> = (0..row_count as u32)
            .map(|row| Edge { rows: [row; 2], level: f64::INFINITY })
            .collect();
        while let Some(lowest) =
            (0..frontier.len()).min_by(|&a, &b| frontier[a].level.total_cmp(&frontier[b].level))
        {
            let edge = frontier.remove(lowest);
            reference.edges.extend(edge.level.is_finite().then_some(edge));
            for candidate in &mut frontier {
                let (inside, outside) = (edge.rows[1] as usize, candidate.rows[1] as usize);
                let level = distance(inside, outside).max(cores[inside]).max(cores[outside]);
                if !distance(inside, outside).is_nan() && level < candidate.level {
                    *candidate = Edge { rows: [inside as u32, outside as u32], level };
                }
            }
        }
        Self { core_distances: cores, ..reference }
    }

    /// Panic unless `hierarchy` extracts the reference's clustering under `options`.
    pub fn assert_matches(&self, hierarchy: &Hierarchy, options: SelectionOptions) {
        let params = options.to_params().unwrap();
        let actual = hierarchy.extract_hdbscan(&params, Runner::default()).unwrap();
        // The debug text is exact, and equal for two NaNs.
        let expected = self.extract_hdbscan(options);
        assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{options:?}");
    }

    pub fn extract_hdbscan(&self, options: SelectionOptions) -> HdbscanClustering {
        let row_count = self.core_distances.len();
        let mut probabilities = vec![0.0; row_count];
        let mut outlier_scores = vec![f64::NAN; row_count];
        // The labelled rows, the reachability threshold and the stability of each selected cluster.
        let mut selected: Vec<(Vec<usize>, f64, f64)> = Vec::new();

        let mut rows: Vec<usize> = (0..row_count).collect();
        rows.retain(|&row| !self.core_distances[row].is_nan());
        rows.sort_by_key(|&row| self.groups[row]);
        for group_rows in rows.chunk_by(|&a, &b| self.groups[a] == self.groups[b]) {
            let tree = self.condense(group_rows, options.min_cluster_size as f64);
            let divide_lambdas = |level: f64, end_level: f64| {
                let (lambda, end_lambda) = (tree.to_lambda(level), tree.to_lambda(end_level));
                if lambda >= end_lambda { 1.0 } else { lambda / end_lambda }
            };
            for &row in group_rows {
                let (cluster, level) = tree.exits[row];
                let levels = tree.clusters[cluster].rows.iter().map(|&row| tree.exits[row].1);
                outlier_scores[row] = 1.0 - divide_lambdas(level, levels.fold(level, f64::min));
            }
            if self.sum_weights(group_rows) < options.min_cluster_size as f64 {
                continue;
            }
            for index in self.select_clusters(&tree, options) {
                let cluster = &tree.clusters[index];
                let max_level = match index {
                    0 if options.epsilon > 0.0 => options.epsilon,
                    0 => cluster.end_level,
                    _ => f64::INFINITY,
                };
                let mut members = cluster.rows.clone();
                members.retain(|&row| tree.exits[row].1 <= max_level);
                for &row in &members {
                    probabilities[row] = divide_lambdas(tree.exits[row].1, cluster.end_level);
                }
                let subtree = (0..tree.clusters.len())
                    .filter(|&descendant| tree.is_in_subtree(descendant, index));
                let max_finite_level = (members.iter().map(|&row| tree.exits[row].1))
                    .chain(subtree.map(|descendant| tree.clusters[descendant].end_level))
                    .filter(|&level| level.is_finite() && level <= max_level)
                    .fold(0.0, f64::max);
                let birth = cluster.birth_level;
                let threshold =
                    if birth.is_finite() { birth.next_down() } else { max_finite_level };
                selected.push((members, threshold, cluster.stability));
            }
        }

        selected.retain(|(members, ..)| !members.is_empty());
        selected.sort_by_key(|(members, ..)| members.iter().copied().min());
        let mut labels = vec![-1; row_count];
        for (label, (members, ..)) in (0..).zip(&selected) {
            members.iter().for_each(|&row| labels[row] = label);
        }
        let reachability_thresholds = selected.iter().map(|&(_, threshold, _)| threshold).collect();
        let mut clustering = HdbscanClustering::default();
        clustering.labels = labels;
        clustering.probabilities = probabilities;
        clustering.outlier_scores = outlier_scores;
        clustering.reachability_thresholds = reachability_thresholds;
        clustering.stabilities = selected.iter().map(|&(.., stability)| stability).collect();
        clustering
    }

    fn sum_weights(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| (self.weights[row] * SCALE) as i128).sum::<i128>() as f64 / SCALE
    }

    /// The components of `rows` once every edge and row of at least `level` is removed.
    fn find_components_below(&self, rows: &[usize], level: f64) -> Vec<Vec<usize>> {
        // Prim's order lists the edge into a row before the edges out of it, so one pass suffices.
        let mut component_ids: Vec<usize> = (0..self.core_distances.len()).collect();
        for edge in self.edges.iter().filter(|edge| edge.level < level) {
            component_ids[edge.rows[1] as usize] = component_ids[edge.rows[0] as usize];
        }
        let mut cores = rows.to_vec();
        cores.retain(|&row| self.core_distances[row] < level);
        cores.sort_by_key(|&row| component_ids[row]);
        cores.chunk_by(|&a, &b| component_ids[a] == component_ids[b]).map(Vec::from).collect()
    }

    fn condense(&self, group_rows: &[usize], min_cluster_size: f64) -> Tree {
        let group = self.groups[group_rows[0]];
        let edges = self.edges.iter().filter(|edge| self.groups[edge.rows[0] as usize] == group);
        let mut levels = vec![f64::INFINITY];
        levels.extend(edges.map(|edge| edge.level));
        levels.extend(group_rows.iter().map(|&row| self.core_distances[row]));
        levels.sort_by(|a, b| b.total_cmp(a));
        levels.dedup();
        let min_level = levels.iter().rfind(|&&level| level > 0.0 && level.is_finite());
        let root =
            Cluster { rows: group_rows.to_vec(), birth_level: f64::INFINITY, ..Cluster::default() };
        let mut tree = Tree {
            clusters: vec![root],
            exits: vec![(0, f64::NAN); self.core_distances.len()],
            zero_level_lambda: min_level.map_or(1.0, |level| 2.0 / level),
        };

        let mut live_clusters = vec![(0, group_rows.to_vec())];
        for level in levels {
            for (index, rows) in std::mem::take(&mut live_clusters) {
                let mut components = self.find_components_below(&rows, level);
                components.retain(|component| self.sum_weights(component) >= min_cluster_size);
                // A later step overwrites the exit of each row that is in one of the components.
                rows.iter().for_each(|&row| tree.exits[row] = (index, level));
                let remaining_rows = if let [rows] = &components[..] { &rows[..] } else { &[] };
                let lost_weight = self.sum_weights(&rows) - self.sum_weights(remaining_rows);
                let birth_lambda = tree.to_lambda(tree.clusters[index].birth_level);
                tree.clusters[index].stability +=
                    lost_weight * (tree.to_lambda(level) - birth_lambda);
                tree.clusters[index].end_level = level;
                if components.len() == 1 {
                    live_clusters.push((index, components.remove(0)));
                }
                for rows in components {
                    let (child, parent) = (tree.clusters.len(), Some(index));
                    live_clusters.push((child, rows.clone()));
                    tree.clusters[index].children.push(child);
                    tree.clusters.push(Cluster {
                        parent,
                        rows,
                        birth_level: level,
                        ..Cluster::default()
                    });
                }
            }
        }
        tree
    }

    fn select_clusters(&self, tree: &Tree, options: SelectionOptions) -> Vec<usize> {
        let is_eligible = |index: usize| index > 0 || options.allow_single_cluster;
        let is_candidate = |index: usize| {
            is_eligible(index)
                && self.sum_weights(&tree.clusters[index].rows) <= options.max_cluster_size as f64
        };
        let selected = match options.method {
            SelectionMethod::ExcessOfMass => tree.select_by_stability(0, &is_candidate).0,
            SelectionMethod::Leaf => (0..tree.clusters.len())
                .filter(|&index| is_eligible(index) && tree.clusters[index].children.is_empty())
                .collect(),
            other => panic!("{other:?} has no reference selection"),
        };
        let replace = |index: usize| {
            if tree.clusters[index].birth_level >= options.epsilon {
                return index;
            }
            let eligible = || tree.list_ancestors(index).filter(|&ancestor| is_eligible(ancestor));
            let born_above =
                eligible().find(|&ancestor| tree.clusters[ancestor].birth_level > options.epsilon);
            born_above.or(eligible().last()).unwrap()
        };
        let replaced: Vec<usize> = selected.into_iter().map(replace).collect();
        let is_nested =
            |index| tree.list_ancestors(index).skip(1).any(|ancestor| replaced.contains(&ancestor));
        (0..tree.clusters.len())
            .filter(|&cluster| replaced.contains(&cluster) && !is_nested(cluster))
            .collect()
    }
}

impl Tree {
    fn to_lambda(&self, level: f64) -> f64 {
        if level == 0.0 { self.zero_level_lambda } else { 1.0 / level }
    }

    /// `index` and its ancestors, nearest first.
    fn list_ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.clusters[index].parent)
    }

    fn is_in_subtree(&self, index: usize, root: usize) -> bool {
        self.list_ancestors(index).any(|ancestor| ancestor == root)
    }

    /// The best selection in the subtree of `index`, and its total stability.
    fn select_by_stability(
        &self,
        index: usize,
        is_candidate: &dyn Fn(usize) -> bool,
    ) -> (Vec<usize>, f64) {
        let cluster = &self.clusters[index];
        let (selections, stabilities): (Vec<_>, Vec<_>) = cluster
            .children
            .iter()
            .map(|&child| self.select_by_stability(child, is_candidate))
            .unzip();
        let total = sum_with_compensation(&stabilities);
        if is_candidate(index) && total <= cluster.stability {
            (vec![index], cluster.stability)
        } else {
            (selections.concat(), total)
        }
    }
}

/// The least distance within which the `(distance, weight)` pairs weigh at least `min_samples`.
pub fn find_k_distance(neighbors: impl Iterator<Item = (f64, f64)>, min_samples: u64) -> f64 {
    let mut neighbors: Vec<(f64, f64)> = neighbors.collect();
    neighbors.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut scaled_sum = 0;
    let last = neighbors.into_iter().find(|(_, weight)| {
        scaled_sum += (weight * SCALE) as i128;
        scaled_sum as f64 / SCALE >= min_samples as f64
    });
    last.map_or(f64::INFINITY, |(distance, _)| distance)
}

/// Neumaier's summation, which is correctly rounded for a few terms of similar magnitude.
fn sum_with_compensation(values: &[f64]) -> f64 {
    let (mut sum, mut error) = (0.0, 0.0);
    for &value in values {
        let (larger, smaller) = (value.max(sum), value.min(sum));
        sum += value;
        error += (larger - sum) + smaller;
    }
    sum + error
}
