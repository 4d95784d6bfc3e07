//! A supervisor on the test runtime, for the tests that signal or kill one.

fn main() -> std::io::Result<()> {
    cofferdam_supervisor::supervise(cofferdam_runtime::Plain::connect)
}
