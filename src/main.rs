/// Loading a long conversation makes a million small values on several threads, and glibc grows its heaps a page at a time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    if let Some(code) = triptych::launch::run_secret_helper() {
        return code;
    }
    #[expect(unsafe_code, reason = "it rewrites the process's environment")]
    // SAFETY: no other thread exists yet, and the environment is unchanged.
    unsafe {
        triptych::launch::erase_initial_secrets();
    }
    triptych::launch::run(&triptych::cli::Cli::from_env())
}
