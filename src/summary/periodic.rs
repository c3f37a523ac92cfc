//! Unwrapping clusters in a periodic box.

use super::Summary;
use super::members::{ClusterMembers, rows_by_cluster};
use crate::Result;
use crate::data::elements::with_values;
use crate::metric::embedding::EmbeddedPoints;
use crate::runtime::{buffer, parallel};

/// Where each cluster is cut on each axis.
pub struct Unwrapping<'a> {
    embedded: &'a EmbeddedPoints<'a>,
    /// By cluster and column. A coordinate below the cut is increased by the period.
    cuts: Vec<f64>,
    spans_box: Vec<bool>,
}

impl<'a> Unwrapping<'a> {
    /// `eps` has one value for each cluster, and is 0 by default.
    pub fn new(
        embedded: &'a EmbeddedPoints<'a>,
        members: &ClusterMembers,
        eps: Option<&[f64]>,
    ) -> Result<Self> {
        let column_count = embedded.columns();
        let (rows, ends) = rows_by_cluster(members.labels, members.cluster_count)?;
        let values = embedded.points.to_values();
        let results = parallel::map(0..members.cluster_count * column_count, |index| {
            let (cluster, axis) = (index / column_count, index % column_count);
            let Some(&period) = embedded.periods.get(axis).filter(|period| period.is_finite())
            else {
                return (f64::NEG_INFINITY, false);
            };
            let start = cluster.checked_sub(1).map_or(0, |previous| ends[previous]);
            let rows = rows[start as usize..ends[cluster] as usize].iter();
            let mut coordinates = buffer::collect_exact(rows.map(|&row| {
                with_values!(values, values => Into::<f64>::into(values[row as usize * column_count + axis]))
            }));
            let (gap, cut) = find_largest_gap(&mut coordinates, period);
            let spans_box = gap <= eps.map_or(0.0, |eps| eps[cluster]);
            (if spans_box { 0.0 } else { cut }, spans_box)
        });
        let (cuts, spans_box) = results.into_iter().unzip();
        Ok(Self { embedded, cuts, spans_box })
    }

    /// Write the unwrapped coordinates of `row`, which is in `cluster`.
    pub fn read_row(&self, row: usize, cluster: usize, point: &mut [f64]) {
        self.embedded.read(row, point);
        let cuts = &self.cuts[cluster * point.len()..];
        for ((x, cut), period) in point.iter_mut().zip(cuts).zip(&self.embedded.periods) {
            if *x < *cut {
                *x += period;
            }
        }
    }

    /// Translate each unwrapped cluster so that its mean is in the box, and set `spans_box`.
    pub fn finish_summary(self, summary: &mut Summary) {
        for (index, &period) in (0..self.cuts.len()).zip(self.embedded.periods.iter().cycle()) {
            if summary.means[index] >= period {
                for values in [&mut summary.means, &mut summary.lows, &mut summary.highs] {
                    values[index] -= period;
                }
            }
        }
        summary.spans_box = self.spans_box;
    }
}

/// The length and the upper end of the largest gap between `coordinates`. Of equal gaps it is the one
/// across the boundary, and then the lowest.
fn find_largest_gap(coordinates: &mut [f64], period: f64) -> (f64, f64) {
    // Non-negative doubles are ordered like their bits; `abs` maps -0.0 to 0.0.
    parallel::sort_by_key(coordinates, |x| x.abs().to_bits());
    let Some((&first, &last)) = coordinates.first().zip(coordinates.last()) else {
        return (f64::NAN, 0.0);
    };
    let gaps = coordinates.array_windows().map(|&[low, high]| (high - low, high));
    gaps.fold(
        (period - (last - first), first),
        |largest, gap| if gap.0 > largest.0 { gap } else { largest },
    )
}
