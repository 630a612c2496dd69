//! This build, on hubs that hold what the released build stored. tests/released/README.md describes the files.

mod holds;
mod load;
mod record;
mod replica;
mod runs;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use load::Upgraded;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Guard,
    Drive,
}

impl Mode {
    const BOTH: [Self; 2] = [Self::Guard, Self::Drive];

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Guard => &[],
            Self::Drive => &["--loops=staged"],
        }
    }

    fn fixture(self) -> PathBuf {
        fixture(match self {
            Self::Guard => "guard.jsonl",
            Self::Drive => "drive.jsonl",
        })
    }

    /// Each test keeps to its own worlds on it.
    fn upgraded(self) -> &'static Upgraded {
        static HUBS: [OnceLock<Upgraded>; 2] = [OnceLock::new(), OnceLock::new()];
        HUBS[self as usize].get_or_init(|| Upgraded::start(self))
    }
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}
