// A batch is made on one thread and freed on another, and a fleet is millions of small values. The system's
// allocator is slow at the first, takes more room for the second, and keeps what a flood has left free.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Huge pages would make an idle engine half as large again, so the allocator asks for none. It has also
    // forbidden them for the whole process, which every operation would inherit.
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    cuelight::cuelight(|| mimalloc::collect(true))
}
