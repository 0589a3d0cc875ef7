use rhetor::{corpus::Recipe, ops::*, train::Run};
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_target(false).with_ansi(false).init();
    let a: Vec<String> = std::env::args().collect();
    let recipe = Recipe::load(Some(a[1].as_ref()))?;
    let backend = Backend::new(DeviceChoice::Cpu, None, None)?;
    rayon::scope(|_| {
        Run {
            recipe: &recipe,
            data: "../shared/data".as_ref(),
            output: a[2].as_ref(),
            start: None,
            resume: a.len() > 3,
            stop_after: None,
        }
        .train(&backend)
    })
}
