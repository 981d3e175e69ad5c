fn main() -> std::process::ExitCode {
    vicugna_command::main(&Vec::from_iter(std::env::args_os())).into()
}
