//! Benchmarks of the engine's stages, each through the public call that it dominates: `cargo bench`.

use criterion::{Criterion, Throughput};
use gridscan::{
    Algorithm, Dataset, Edge, HdbscanParams, Hierarchy, Metric, Params, Points, Result, Runner,
};

#[cfg(all(target_os = "linux", not(feature = "python")))]
#[global_allocator]
static ALLOCATOR: gridscan::HugePages = gridscan::HugePages;

const PLANAR_ROW_COUNT: usize = 200_000;
const ALL_PAIRS_ROW_COUNT: usize = 4000;

/// Pseudo-random values, uniform on the unit interval.
fn generate_uniform(len: usize) -> Vec<f64> {
    let mut state = 1u64;
    let draw_value = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 11) as f64 / (1u64 << 53) as f64
    };
    std::iter::repeat_with(draw_value).take(len).collect()
}

fn bench_planar_data(criterion: &mut Criterion) -> Result<()> {
    let values = generate_uniform(2 * PLANAR_ROW_COUNT);
    let dataset = Dataset::new(Points::new(&values, 2)?, Metric::Euclidean);
    let mut group = criterion.benchmark_group("2 columns");
    group.throughput(Throughput::Elements(PLANAR_ROW_COUNT as u64));

    // Building a predictor for cores only is dominated by the sort and the tree construction.
    let (labels, is_core) = (vec![0; PLANAR_ROW_COUNT], vec![true; PLANAR_ROW_COUNT]);
    for algorithm in [Algorithm::Grid, Algorithm::Tree] {
        let params = Params::new(0.003, 5)?.algorithm(algorithm);
        group.bench_function(format!("build index, {algorithm:?}"), |bencher| {
            bencher
                .iter(|| dataset.predictor(&labels, &is_core, &params, Runner::default()).unwrap());
        });
    }
    for algorithm in [Algorithm::Auto, Algorithm::Queue] {
        let params = Params::new(0.003, 5)?.algorithm(algorithm);
        group.bench_function(format!("cluster, {algorithm:?}"), |bencher| {
            bencher.iter(|| dataset.cluster(&params, Runner::default()).unwrap());
        });
    }
    group.bench_function("k_distances", |bencher| {
        bencher.iter(|| dataset.k_distances(10, None, Algorithm::Auto, Runner::default()).unwrap());
    });
    group.finish();
    Ok(())
}

fn bench_kernel(criterion: &mut Criterion) -> Result<()> {
    let mut group = criterion.benchmark_group("kernel");
    group.throughput(Throughput::Elements(ALL_PAIRS_ROW_COUNT.pow(2) as u64));
    // In input order every tile's box spans the data, so all pairs are compared.
    let params = Params::new(1e-3, 5)?.algorithm(Algorithm::Brute);
    for column_count in [2, 16] {
        let values = generate_uniform(ALL_PAIRS_ROW_COUNT * column_count);
        for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev] {
            let dataset = Dataset::new(Points::new(&values, column_count)?, metric);
            group.bench_function(format!("{metric:?}, {column_count} columns"), |bencher| {
                bencher.iter(|| dataset.cluster(&params, Runner::default().jobs(1)).unwrap());
            });
        }
    }
    group.finish();
    Ok(())
}

/// Uniform rows have no low-dimensional structure, so neither boxes nor projections prune.
fn bench_wide_data(criterion: &mut Criterion, column_count: usize) -> Result<()> {
    let values = generate_uniform(ALL_PAIRS_ROW_COUNT * column_count);
    let dataset = Dataset::new(Points::new(&values, column_count)?, Metric::Euclidean);
    let compute_k_distances = || dataset.k_distances(5, None, Algorithm::Auto, Runner::default());
    let mut k_distances = compute_k_distances()?;
    k_distances.sort_by(f64::total_cmp);
    let params = Params::new(k_distances[ALL_PAIRS_ROW_COUNT / 2], 5)?;

    let mut group = criterion.benchmark_group(format!("{column_count} columns"));
    group.throughput(Throughput::Elements(ALL_PAIRS_ROW_COUNT.pow(2) as u64));
    group.bench_function("cluster", |bencher| {
        bencher.iter(|| dataset.cluster(&params, Runner::default()).unwrap());
    });
    group.bench_function("k_distances", |bencher| bencher.iter(|| compute_k_distances().unwrap()));
    group.finish();
    Ok(())
}

/// The edge sort, the dendrogram and the extractions, on a random tree.
fn bench_hierarchy(criterion: &mut Criterion) -> Result<()> {
    let values = generate_uniform(2 * PLANAR_ROW_COUNT);
    let edges: Vec<Edge> = (1..PLANAR_ROW_COUNT as u32)
        .zip(values.as_chunks().0)
        .map(|(row, &[fraction, level])| Edge {
            rows: [(fraction * f64::from(row)) as u32, row],
            level,
        })
        .collect();
    let build_hierarchy = || {
        Hierarchy::new(vec![0.0; PLANAR_ROW_COUNT], edges.clone(), None, None, Runner::default())
    };
    let (hierarchy, params) = (build_hierarchy()?, HdbscanParams::new(10)?);

    let mut group = criterion.benchmark_group("hierarchy");
    group.throughput(Throughput::Elements(PLANAR_ROW_COUNT as u64));
    group.bench_function("from edges", |bencher| bencher.iter(|| build_hierarchy().unwrap()));
    group.bench_function("extract_hdbscan", |bencher| {
        bencher.iter(|| hierarchy.extract_hdbscan(&params, Runner::default()).unwrap());
    });
    group.bench_function("extract_dbscan", |bencher| {
        bencher.iter(|| hierarchy.extract_dbscan(0.8, Runner::default()).unwrap());
    });
    group.finish();
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    bench_planar_data(&mut criterion)?;
    bench_kernel(&mut criterion)?;
    bench_wide_data(&mut criterion, 128)?;
    bench_wide_data(&mut criterion, 384)?;
    bench_hierarchy(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
