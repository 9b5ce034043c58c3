// A batch is made on one thread and freed on another, and a fleet is millions of small values. The system's
// allocator is slow at the first, takes more room for the second, and keeps what a flood has left free.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cuelight::cuelight()
}
