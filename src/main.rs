use std::process::ExitCode;

// The system allocator hands large tensors back to the kernel, which must then clear them again.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // candle's own thread pool spins while idle, on the cores that the kernels need. It has no
    // other switch.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    rhetor::cli::main()
}
