//! Copying, converting and sorting arrays, which numpy would do on one thread and without signals.

use half::f16;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use numpy::{
    Element, IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::convert::{CallContext, InputArray, OutputArray, PointArray, as_row_major};
use crate::runtime::{buffer, parallel};
use crate::{Coordinate, Real};

/// Copying this many values counts as one unit of the `work` by which a job is run inline.
const VALUES_PER_WORK: usize = 16;

/// Defines `Block`, a matrix of any strides and of any of the given element types.
macro_rules! define_blocks {
    ($($variant:ident($element:ty)),*) => {
        pub enum Block<'py> {
            $($variant(PyReadonlyArray2<'py, $element>)),*
        }

        // A derived implementation would format an error for each type that does not match.
        impl<'py> FromPyObject<'_, 'py> for Block<'py> {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                $(if object.is_instance_of::<PyArray2<$element>>() {
                    return Ok(Self::$variant(object.extract()?));
                })*
                Err(PyTypeError::new_err("a block must be a matrix of integers or floats"))
            }
        }

        enum BlockView<'a> {
            $($variant(ArrayView2<'a, $element>)),*
        }

        impl Block<'_> {
            fn view(&self) -> (BlockView<'_>, (usize, usize)) {
                match self {
                    $(Self::$variant(array) => {
                        (BlockView::$variant(array.as_array()), array.as_array().dim())
                    })*
                }
            }
        }

        impl BlockView<'_> {
            /// Fill `out` from the rows that start at `first_row`.
            #[allow(clippy::cast_lossless, reason = "it is lossless for only some types")]
            fn write_rows<F: Real>(&self, first_row: usize, out: ArrayViewMut2<F>) {
                match self {
                    $(Self::$variant(view) => {
                        let rows = view.slice(s![first_row..first_row + out.nrows(), ..]);
                        convert_values(rows, out, |value| F::from_f64(value as f64));
                    })*
                }
            }
        }
    };
}
define_blocks!(
    F64(f64),
    I64(i64),
    F32(f32),
    I32(i32),
    U8(u8),
    I16(i16),
    U16(u16),
    I8(i8),
    U32(u32),
    U64(u64)
);

fn convert_values<T: Copy, F>(
    source: ArrayView2<T>,
    mut out: ArrayViewMut2<F>,
    convert: impl Fn(T) -> F,
) {
    if let (Some(source), Some(out)) = (source.as_slice(), out.as_slice_mut()) {
        return out.iter_mut().zip(source).for_each(|(out, &value)| *out = convert(value));
    }
    // The inner loop runs along the longer axis.
    let axis = Axis(usize::from(source.nrows() > source.ncols()));
    for (mut out, source) in out.axis_iter_mut(axis).zip(source.axis_iter(axis)) {
        out.zip_mut_with(&source, |out, &value| *out = convert(value));
    }
}

/// The columns of `blocks`, which have equal row counts, in one row-major matrix.
pub fn concatenate_blocks<'py, F: Real + Element>(
    context: CallContext<'py>,
    blocks: &[Block],
) -> PyResult<Bound<'py, PyAny>> {
    let views: Vec<_> = blocks.iter().map(Block::view).collect();
    concatenate_views(context, &views, BlockView::write_rows::<F>)
}

/// Blocks that all have the same packed element type.
#[derive(FromPyObject)]
pub enum PackedBlocks<'py> {
    F16(Vec<PyReadonlyArray2<'py, f16>>),
    U8(Vec<PyReadonlyArray2<'py, u8>>),
    I8(Vec<PyReadonlyArray2<'py, i8>>),
}

/// [`concatenate_blocks`] without a conversion.
pub fn concatenate_packed_blocks<'py>(
    context: CallContext<'py>,
    blocks: &PackedBlocks,
) -> PyResult<Bound<'py, PyAny>> {
    fn concatenate<'py, T: Coordinate + Element>(
        context: CallContext<'py>,
        blocks: &[PyReadonlyArray2<T>],
    ) -> PyResult<Bound<'py, PyAny>> {
        let views: Vec<_> =
            blocks.iter().map(|block| (block.as_array(), block.as_array().dim())).collect();
        concatenate_views(context, &views, |view, first_row, out| {
            let rows = view.slice(s![first_row..first_row + out.nrows(), ..]);
            convert_values(rows, out, |value| value);
        })
    }
    match blocks {
        PackedBlocks::F16(blocks) => concatenate(context, blocks),
        PackedBlocks::U8(blocks) => concatenate(context, blocks),
        PackedBlocks::I8(blocks) => concatenate(context, blocks),
    }
}

/// Each view has its shape. `write_rows` fills its output from a view's rows, from the given one on.
fn concatenate_views<'py, V: Sync, T: Coordinate + Element>(
    context: CallContext<'py>,
    views: &[(V, (usize, usize))],
    write_rows: impl Fn(&V, usize, ArrayViewMut2<T>) + Sync,
) -> PyResult<Bound<'py, PyAny>> {
    let row_count = views.iter().map(|(_, shape)| shape.0).min().unwrap_or(0);
    let column_count: usize = views.iter().map(|(_, shape)| shape.1).sum();
    let concatenate = || {
        let mut values = buffer::zeroed::<T>(row_count * column_count);
        parallel::for_each_row_chunk(&mut values, column_count.max(1), |rows, chunk| {
            let mut rest = ArrayViewMut2::from_shape((rows.len(), column_count), chunk)
                .expect("a chunk holds whole rows");
            for (view, shape) in views {
                let out;
                (out, rest) = rest.split_at(Axis(1), shape.1);
                write_rows(view, rows.start, out);
            }
        });
        Ok(values)
    };
    let work = row_count * column_count / VALUES_PER_WORK;
    let values = context.run_detached(|runner| runner.run(work, concatenate))?;
    Ok(values.into_pyarray(context.py).reshape([row_count, column_count])?.into_any())
}

pub fn copy_points<'py>(
    context: CallContext<'py>,
    points: PointArray,
) -> PyResult<Bound<'py, PyAny>> {
    fn copy<'py, T: Coordinate + Element>(
        context: CallContext<'py>,
        array: &PyReadonlyArrayDyn<T>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let values = as_row_major(array)?;
        let work = values.len() / VALUES_PER_WORK;
        let copy = context.run_detached(|runner| runner.run(work, || Ok(buffer::copy(values))))?;
        Ok(copy.into_pyarray(context.py).reshape(array.shape())?.into_any())
    }
    match &points {
        PointArray::F64(array) => copy(context, array),
        PointArray::F32(array) => copy(context, array),
        PointArray::F16(array) => copy(context, array),
        PointArray::U8(array) => copy(context, array),
        PointArray::I8(array) => copy(context, array),
    }
}

/// Copies of `labels`, converted by `narrow`, and of `is_core`.
pub fn copy_clusters<'py, T: Element + bytemuck::Zeroable>(
    context: CallContext<'py>,
    (labels, is_core): (InputArray<i64>, InputArray<bool>),
    narrow: impl Fn(i64) -> T + Sync,
) -> PyResult<(Bound<'py, PyAny>, OutputArray<'py, bool>)> {
    let (labels, is_core) = (labels.as_slice()?, is_core.as_slice()?);
    let copy = || {
        let mut narrowed = buffer::zeroed(labels.len());
        parallel::for_each_row_chunk(&mut narrowed, 1, |rows, chunk| {
            chunk.iter_mut().zip(&labels[rows]).for_each(|(out, &label)| *out = narrow(label));
        });
        Ok((narrowed, buffer::copy(is_core)))
    };
    let (labels, is_core) =
        context.run_detached(|runner| runner.run(labels.len() / VALUES_PER_WORK, copy))?;
    Ok((labels.into_pyarray(context.py).into_any(), is_core.into_pyarray(context.py)))
}

pub fn argsort_descending<'py>(
    context: CallContext<'py>,
    keys: &[i64],
) -> PyResult<OutputArray<'py, u32>> {
    let sort = || {
        let mut entries = buffer::from_fn(keys.len(), |index| [!keys[index], index as i64]);
        parallel::sort_by_key(&mut entries, |&[key, index]| {
            i128::from(key) << 64 | i128::from(index)
        });
        Ok(buffer::from_fn(keys.len(), |sorted_index| entries[sorted_index][1] as u32))
    };
    Ok(context.run_detached(|runner| runner.run(keys.len(), sort))?.into_pyarray(context.py))
}
