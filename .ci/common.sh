# What the scripts here share. They run from the repository's root.

chat=crates/models/tests/fixtures/chat.gguf
embedder=crates/models/tests/fixtures/embedder.gguf
sky="Why is the sky blue?"
sky_answer="The sky is blue because air scatters blue light more than red light."
greedy='{"temperature": 0}'

packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# from_conda FOLDER PACKAGE...
from_conda() {
    [ -d "target/$1" ] || micromamba create -y -q -p "$PWD/target/$1" -c conda-forge "${@:2}"
}

# cargo_for TARGET COMMAND ARGUMENT...: builds the standard library too, where rustup has none.
cargo_for() {
    if rustup target add "$1" >/dev/null 2>&1; then
        cargo "$2" --locked --target "$1" "${@:3}"
    else
        rustup component add rust-src
        # Build scripts watch the first variable, so in the usual folder it would outdate every other build.
        RUSTC_BOOTSTRAP=1 CARGO_BUILD_BUILD_DIR=target/own-std cargo "$2" -Zbuild-std --locked --target "$1" "${@:3}"
    fi
}

# check_for TARGET ARGUMENT...: a check links nothing, so it skips the C in TLS's cryptography, and needs no system's SDK.
check_for() {
    local ring
    ring=$(cargo metadata --locked --format-version 1 | grep -o '"links":"ring_[^"]*' | cut -d'"' -f4)
    cargo_for "$1" check --config "target.$1.$ring.rustc-link-lib=[]" "${@:2}"
}

# compile_c COMPILER FOLDER SOURCE: links a program with the library in the folder, and puts it there.
compile_c() {
    "$1" -std=c11 -Wall -Wextra -Werror -Icrates/c/include "crates/c/$3.c" -o "$2/$(basename "$3")" \
        -L"$2" -lvicugna_c -Wl,-rpath,"$PWD/$2"
}

# expect TEXT COMMAND...
expect() {
    local output
    output=$("${@:2}" </dev/null)
    [ "$output" = "$1" ] || { echo "${*:2} gave '$output', not '$1'" >&2 && return 1; }
    echo "ok: ${*:2}"
}
