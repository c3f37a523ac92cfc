//! The private module `gridscan._native`. Its interface is documented in `_native.pyi`.

mod attributes;
mod callback;
mod convert;
mod dataset;
mod error;
mod hierarchy;
mod matrix;
mod predictor;
mod rows;

use pyo3::prelude::*;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: crate::HugePages = crate::HugePages;

#[pymodule]
mod _native {
    use numpy::IntoPyArray;
    use pyo3::prelude::*;
    use pyo3::types::PyTuple;

    #[pymodule_export]
    use super::callback::DistanceCallback;
    use super::convert::{self, CallContext, InputArray, OutputArray, PointArray};
    use super::matrix::{self, Block, PackedBlocks};
    #[pymodule_export]
    use super::{
        attributes::PyRowAttributes, dataset::PyDataset, hierarchy::PyHierarchy,
        predictor::PyPredictor,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_ROWS: usize = crate::MAX_ROWS;
    #[pymodule_export]
    const NO_GROUP: u32 = crate::NO_GROUP;

    #[pymodule_init]
    fn initialize_module(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::load_thread_limit();
        module.add("ALGORITHMS", PyTuple::new(module.py(), convert::ALGORITHMS)?)?;
        module.add("BORDERS", PyTuple::new(module.py(), convert::BORDERS)?)?;
        module.add("SELECTION_METHODS", PyTuple::new(module.py(), convert::SELECTION_METHODS)?)?;
        module.add("METRICS", PyTuple::new(module.py(), convert::METRICS)?)?;
        module.add("SPARSE_METRICS", ("euclidean", "manhattan", "cosine"))
    }

    #[pyfunction]
    fn max_axis_offset(metric: &str, p: Option<f64>, eps: f64) -> PyResult<f64> {
        Ok(convert::parse_metric(metric, p)?.max_axis_offset(eps))
    }

    #[pyfunction]
    fn build_label_map(
        sizes: InputArray<'_, i64>,
        min_cluster_size: i64,
    ) -> PyResult<OutputArray<'_, i64>> {
        Ok(crate::renumbering(sizes.as_slice()?, min_cluster_size).into_pyarray(sizes.py()))
    }

    #[pyfunction]
    fn rows_by_cluster(
        labels: InputArray<'_, i64>,
        n_clusters: usize,
    ) -> PyResult<(OutputArray<'_, i64>, OutputArray<'_, i64>)> {
        let (rows, ends) = crate::rows_by_cluster(labels.as_slice()?, n_clusters)?;
        Ok((rows.into_pyarray(labels.py()), ends.into_pyarray(labels.py())))
    }

    #[pyfunction]
    fn find_components<'py>(
        node_count: usize,
        sources: InputArray<'py, i64>,
        targets: InputArray<i64>,
    ) -> PyResult<OutputArray<'py, i64>> {
        let roots = crate::find_components(node_count, sources.as_slice()?, targets.as_slice()?)?;
        Ok(roots.into_pyarray(sources.py()))
    }

    #[pyfunction]
    fn get_thread_count(n_jobs: Option<isize>) -> usize {
        convert::create_runner(n_jobs).thread_count()
    }

    #[pyfunction]
    fn copy<'py>(
        py: Python<'py>,
        points: PointArray<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        matrix::copy_points(CallContext { py, n_jobs, progress: None }, points)
    }

    #[pyfunction]
    fn copy_clusters<'py>(
        labels: InputArray<'py, i64>,
        is_core: InputArray<bool>,
        n_clusters: usize,
        n_jobs: Option<isize>,
    ) -> PyResult<(Bound<'py, PyAny>, OutputArray<'py, bool>)> {
        let context = CallContext { py: labels.py(), n_jobs, progress: None };
        match n_clusters {
            ..0x80 => matrix::copy_clusters(context, (labels, is_core), |label| label as i8),
            0x80..0x8000 => matrix::copy_clusters(context, (labels, is_core), |label| label as i16),
            _ => matrix::copy_clusters(context, (labels, is_core), |label| label as i32),
        }
    }

    #[pyfunction]
    fn concatenate_blocks<'py>(
        py: Python<'py>,
        blocks: Vec<Block>,
        is_float32: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let context = CallContext { py, n_jobs, progress: None };
        if is_float32 {
            matrix::concatenate_blocks::<f32>(context, &blocks)
        } else {
            matrix::concatenate_blocks::<f64>(context, &blocks)
        }
    }

    #[pyfunction]
    fn concatenate_packed_blocks<'py>(
        py: Python<'py>,
        blocks: PackedBlocks,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        matrix::concatenate_packed_blocks(CallContext { py, n_jobs, progress: None }, &blocks)
    }

    #[pyfunction]
    fn argsort_descending(
        keys: InputArray<'_, i64>,
        n_jobs: Option<isize>,
    ) -> PyResult<OutputArray<'_, u32>> {
        matrix::argsort_descending(
            CallContext { py: keys.py(), n_jobs, progress: None },
            keys.as_slice()?,
        )
    }

    #[pyfunction]
    fn list_simd_levels() -> Vec<&'static str> {
        crate::list_simd_levels()
    }

    #[pyfunction]
    fn set_simd_level(name: &str) -> bool {
        crate::set_simd_level(name)
    }
}
