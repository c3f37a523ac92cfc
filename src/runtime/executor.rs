//! Runs one job on a dedicated thread pool while the calling thread polls its progress.
//!
//! A job that is cancelled or out of memory unwinds to [`Runner::run`], so that the engine need not
//! propagate those two errors through every loop.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::Duration;

use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Jobs of up to this many values run on the calling thread: waking a worker would take longer.
const MAX_INLINE_WORK: usize = 8192;
/// The fixed-point representation of a progress of 1.
const PROGRESS_SCALE: f64 = (1u64 << 48) as f64;
/// The address space of one worker: the default stack of 2 MiB, its guard and thread-local storage.
const WORKER_BYTES: usize = 3 << 20;

static OMP_NUM_THREADS: LazyLock<Option<NonZeroUsize>> = LazyLock::new(|| {
    // The value may be a list with one entry per nesting level.
    std::env::var("OMP_NUM_THREADS").ok()?.split(',').next()?.trim().parse().ok()
});

/// Read `OMP_NUM_THREADS` now instead of on first use. As in OpenMP, the variable is read once per
/// process, so a library that later sets it for its child processes has no effect on this one.
pub fn load_thread_limit() {
    LazyLock::force(&OMP_NUM_THREADS);
}

/// A progress callback. It receives the completed fraction, and returns `Break` to cancel the call.
pub type ProgressCallback<'a> = &'a mut dyn FnMut(f64) -> ControlFlow<()>;

/// The thread count and the progress callback of a call. Results depend on neither.
#[derive(Default)]
pub struct Runner<'a> {
    jobs: isize,
    forces_parallelism: bool,
    progress_callback: Option<ProgressCallback<'a>>,
}

impl<'a> Runner<'a> {
    /// Use `jobs` threads. -1 is all available cores, -2 all but one, and so on. The default, 0, is
    /// all cores but at most `OMP_NUM_THREADS`, which is read once per process.
    #[must_use]
    pub fn jobs(self, jobs: isize) -> Self {
        Self { jobs, ..self }
    }

    /// Call `progress_callback` on the calling thread about every 50 ms. Cancelling needs
    /// `panic = "unwind"`.
    #[must_use]
    pub fn watch(self, progress_callback: ProgressCallback<'a>) -> Self {
        Self { progress_callback: Some(progress_callback), ..self }
    }

    /// For tests: run even a small job on the pool, and split it into many tasks.
    #[doc(hidden)]
    #[must_use]
    pub fn force_parallelism(self, forces_parallelism: bool) -> Self {
        Self { forces_parallelism, ..self }
    }

    /// The number of worker threads that [`Self::jobs`] resolves to: at least 1, at most 4 per core.
    #[must_use]
    pub fn thread_count(&self) -> usize {
        if self.jobs == 1 {
            return 1;
        }
        let core_count = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        match self.jobs {
            0 => OMP_NUM_THREADS.map_or(core_count, NonZeroUsize::get).min(core_count),
            // Far more threads than cores would only exhaust the process's thread limit.
            jobs @ 1.. => jobs.unsigned_abs().min(4 * core_count),
            jobs => (core_count + 1).saturating_sub(jobs.unsigned_abs()).max(1),
        }
    }

    /// Run `job`, which processes about `work` values.
    pub(crate) fn run<T: Send>(
        self,
        work: usize,
        job: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        if work <= MAX_INLINE_WORK && !self.forces_parallelism {
            return catch_error(job);
        }
        let (mut job, mut value) = (Some(job), None);
        self.run_in_pool(&mut || {
            job.take().map_or(Ok(()), |job| job().map(|output| value = Some(output)))
        })?;
        Ok(value.expect("the job has succeeded"))
    }

    fn run_in_pool(mut self, job: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        let pool = Pool::acquire(self.thread_count())?;
        pool.state.forces_parallelism.store(self.forces_parallelism, Relaxed);
        let result = pool.threads.in_place_scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(1);
            scope.spawn(move |_| drop(sender.send(catch_error(job))));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Err(mpsc::RecvTimeoutError::Timeout) => self.poll_progress(&pool.state),
                    // The channel disconnects only on a panic, which the scope propagates.
                    message => return message.unwrap_or(Err(Error::Cancelled)),
                }
            }
        });
        let was_cancelled = pool.state.is_cancelled.load(Relaxed);
        pool.release();
        if was_cancelled { Err(Error::Cancelled) } else { result }
    }

    fn poll_progress(&mut self, state: &JobState) {
        let fraction = (state.progress.load(Relaxed) as f64 / PROGRESS_SCALE).min(0.99);
        if self.progress_callback.as_mut().is_some_and(|callback| callback(fraction).is_break()) {
            self.progress_callback = None;
            state.is_cancelled.store(true, Relaxed);
        }
    }
}

/// State shared by the workers and the calling thread.
#[derive(Default)]
struct JobState {
    is_cancelled: AtomicBool,
    forces_parallelism: AtomicBool,
    /// The completed fraction times [`PROGRESS_SCALE`].
    progress: AtomicU64,
}

thread_local! {
    static JOB_STATE: OnceCell<Arc<JobState>> = const { OnceCell::new() };
}

/// Whether this thread belongs to a pool, and so may spawn parallel tasks.
pub fn is_worker() -> bool {
    JOB_STATE.with(|state| state.get().is_some())
}

/// Whether the job runs under [`Runner::force_parallelism`].
#[inline]
pub fn is_parallelism_forced() -> bool {
    JOB_STATE.with(|state| state.get().is_some_and(|state| state.forces_parallelism.load(Relaxed)))
}

/// Unwind out of the job if it has been cancelled or memory is exhausted.
#[inline]
pub fn check_cancelled() {
    #[cfg(target_os = "linux")]
    if !super::reserve::RESERVE.ensure_mapped() {
        unwind_with_error(Error::OutOfMemory { bytes: super::reserve::RESERVE_BYTES });
    }
    if JOB_STATE.with(|state| state.get().is_some_and(|state| state.is_cancelled.load(Relaxed))) {
        unwind_with_error(Error::Cancelled);
    }
}

/// Call [`check_cancelled`] for one in 4096 values of a loop's `index`.
#[inline(always)]
pub fn check_cancelled_periodically(index: usize) {
    if index.is_multiple_of(4096) {
        std::hint::cold_path();
        check_cancelled();
    }
}

/// Add `fraction` to the completed fraction of the job.
pub fn report_progress(fraction: f64) {
    let increment = (fraction * PROGRESS_SCALE) as u64;
    JOB_STATE.with(|state| state.get().map(|state| state.progress.fetch_add(increment, Relaxed)));
}

/// End the job with `error`.
#[cold]
pub fn unwind_with_error(error: Error) -> ! {
    panic::resume_unwind(Box::new(error))
}

/// Run `job` on this thread, and return the error of an [`unwind_with_error`] inside it.
pub fn catch_error<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    let job = || {
        check_cancelled();
        job()
    };
    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|payload| {
        Err(*payload.downcast().unwrap_or_else(|other| panic::resume_unwind(other)))
    })
}

/// A thread pool that runs one job at a time.
struct Pool {
    threads: rayon::ThreadPool,
    state: Arc<JobState>,
    process_id: u32,
}

/// A cached pool. Only `try_lock` is used, because after `fork` the lock's holder may not exist.
static IDLE_POOL: Mutex<Option<Pool>> = Mutex::new(None);

impl Pool {
    fn acquire(thread_count: usize) -> Result<Self> {
        let process_id = std::process::id();
        match IDLE_POOL.try_lock().ok().and_then(|mut idle_pool| idle_pool.take()) {
            // Dropping the pool would signal its threads, which do not exist after `fork`.
            Some(pool) if pool.process_id != process_id => std::mem::forget(pool),
            Some(pool) if pool.threads.current_num_threads() == thread_count => return Ok(pool),
            _ => {}
        }
        // The C library aborts if a new thread has a stack but no memory for its thread-locals.
        check_worker_memory(thread_count)?;
        let state = Arc::<JobState>::default();
        let worker_state = Arc::clone(&state);
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .thread_name(|index| format!("gridscan-{index}"))
            .start_handler(move |_| {
                JOB_STATE.with(|cell| drop(cell.set(Arc::clone(&worker_state))));
            })
            .build()
            .or_else(|error| {
                // `pthread_create` returns EAGAIN both for the thread limit and for lack of memory.
                check_worker_memory(thread_count)?;
                Err(Error::Threads(error.to_string()))
            })?;
        Ok(Self { threads, state, process_id })
    }

    fn release(self) {
        self.state.is_cancelled.store(false, Relaxed);
        self.state.progress.store(0, Relaxed);
        if let Ok(mut idle_pool) = IDLE_POOL.try_lock() {
            idle_pool.get_or_insert(self);
        }
    }
}

/// Return [`Error::OutOfMemory`] unless the address space has room for `thread_count` workers.
fn check_worker_memory(thread_count: usize) -> Result<()> {
    let (bytes, mut probe) = (thread_count * WORKER_BYTES, Vec::<u8>::new());
    probe.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
    // The compiler would otherwise remove the unused allocation.
    std::hint::black_box(probe);
    Ok(())
}
