//! Borrowed inputs and shared outputs for the kernels, and how their work is split over threads.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use rayon::prelude::*;

/// Below this many elementary steps, waking another thread costs more than it saves.
const STEPS_PER_TASK: usize = 16_384;

/// An idle thread of the pool looks for work this long before it may sleep.
const AWAKE: Duration = Duration::from_micros(400);

/// Keeps the pool's other threads looking for work through a pass. Left alone, they sleep in every
/// serial stretch of a few microseconds, and waking one takes longer than a small product.
pub fn stay_awake() {
    thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });
    // A lone thread would never come to its own message.
    if rayon::current_num_threads() == 1 {
        return;
    }
    let caller = rayon::current_thread_index();
    rayon::spawn_broadcast(move |own| {
        if Some(own.index()) == caller || IS_LOOKING.replace(true) {
            return;
        }
        let mut worked = Instant::now();
        while worked.elapsed() < AWAKE {
            match rayon::yield_now() {
                Some(rayon::Yield::Executed) => worked = Instant::now(),
                _ => std::hint::spin_loop(),
            }
        }
        IS_LOOKING.set(false);
    });
}

/// Runs `task` for every index. `steps` is the rough cost of one.
pub fn for_each(count: usize, steps: usize, task: impl Fn(usize) + Sync + Send) {
    let least = STEPS_PER_TASK.div_ceil(steps.max(1));
    (0..count).into_par_iter().with_min_len(least).for_each(task);
}

/// Builds a `rows × width` matrix in parallel. `fill` gets each row zeroed.
pub fn map_rows<T: Copy + Default + Send>(
    rows: usize,
    width: usize,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Vec<T> {
    let mut values = Vec::with_capacity(rows * width);
    values.spare_capacity_mut()[..rows * width]
        .par_chunks_mut(width.max(1))
        .with_min_len(STEPS_PER_TASK.div_ceil(width.max(1)))
        .enumerate()
        .for_each(|(index, row)| {
            // Zeroing here, not at allocation, touches the row once and on the thread that uses it.
            row.fill(std::mem::MaybeUninit::new(T::default()));
            // SAFETY: the line above initialised the row.
            fill(index, unsafe { row.assume_init_mut() });
        });
    // SAFETY: every row was initialised.
    unsafe { values.set_len(rows * width) };
    values
}

/// A strided view. Every element lies inside `values`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    rows: usize,
    cols: usize,
    strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        Self::strided(values, values.len() / cols, cols, [cols, 1])
    }

    pub fn strided(values: &'a [f32], rows: usize, cols: usize, strides: [usize; 2]) -> Self {
        let empty = rows == 0 || cols == 0;
        assert!(empty || (rows - 1) * strides[0] + (cols - 1) * strides[1] < values.len());
        Self { values, rows, cols, strides }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn transposed(self) -> Self {
        Self::strided(self.values, self.cols, self.rows, [self.strides[1], self.strides[0]])
    }

    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let start = rows.start * self.strides[0] + cols.start * self.strides[1];
        Self::strided(&self.values[start..], rows.len(), cols.len(), self.strides)
    }

    pub fn has_contiguous_rows(&self) -> bool {
        self.strides[1] == 1 || self.cols == 1
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f32] {
        assert!(self.has_contiguous_rows());
        &self.values[row * self.strides[0]..][..self.cols]
    }

    /// # Safety
    /// `row` and `col` must be in range.
    #[inline(always)]
    pub unsafe fn at(&self, row: usize, col: usize) -> f32 {
        // SAFETY: `strided` checked the last element's position.
        unsafe { *self.values.get_unchecked(row * self.strides[0] + col * self.strides[1]) }
    }
}

/// A row-major output whose blocks different threads write.
#[derive(Clone, Copy)]
pub struct Output {
    start: *mut f32,
    rows: usize,
    cols: usize,
    stride: usize,
}

// SAFETY: all access is through `unsafe` methods whose callers keep to their own blocks.
unsafe impl Send for Output {}
unsafe impl Sync for Output {}

impl Output {
    pub fn over(values: &mut [f32], cols: usize) -> Self {
        Self { start: values.as_mut_ptr(), rows: values.len() / cols, cols, stride: cols }
    }

    /// Allocates a matrix without clearing it.
    ///
    /// # Safety
    /// `fill` must write every element.
    pub unsafe fn collect(rows: usize, cols: usize, fill: impl FnOnce(Self)) -> Vec<f32> {
        let mut values = Vec::with_capacity(rows * cols);
        fill(Self { start: values.as_mut_ptr(), rows, cols, stride: cols });
        // SAFETY: the caller wrote every element.
        unsafe { values.set_len(rows * cols) };
        values
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let start = self.start.wrapping_add(rows.start * self.stride + cols.start);
        Self { start, rows: rows.len(), cols: cols.len(), stride: self.stride }
    }

    /// Stores as many of `values` as fit in the row from `col` on.
    ///
    /// # Safety
    /// The buffer must be alive, and no one else may be using those elements.
    #[inline(always)]
    pub unsafe fn write<const N: usize>(&self, row: usize, col: usize, values: [f32; N]) {
        assert!(row < self.rows && col < self.cols);
        // SAFETY: the position was just checked, and the count is cut to the row's end.
        unsafe {
            let target = self.start.add(row * self.stride + col);
            if col + N <= self.cols {
                target.cast::<[f32; N]>().write(values);
            } else {
                target.copy_from_nonoverlapping(values.as_ptr(), self.cols - col);
            }
        }
    }

    /// # Safety
    /// As for `write`.
    pub unsafe fn write_row(&self, row: usize, values: &[f32]) {
        assert!(row < self.rows && values.len() == self.cols);
        // SAFETY: the row and its length were just checked.
        unsafe {
            self.start.add(row * self.stride).copy_from_nonoverlapping(values.as_ptr(), self.cols)
        }
    }

    /// Up to `count` elements of the row from `col` on.
    ///
    /// # Safety
    /// As for `write`, and the elements must be initialised.
    #[inline(always)]
    pub unsafe fn read(&self, row: usize, col: usize, count: usize) -> &[f32] {
        assert!(row < self.rows && col <= self.cols);
        // SAFETY: the position was just checked.
        unsafe {
            std::slice::from_raw_parts(
                self.start.add(row * self.stride + col),
                count.min(self.cols - col),
            )
        }
    }
}
