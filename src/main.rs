/// A review is mostly small allocations, and musl's allocator, which the static binary has, is slow at them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fleetgate::run()
}
