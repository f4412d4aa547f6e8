fn main() -> std::process::ExitCode {
    herdsim::command_line()
}
