//! `mock-model COMMAND` prints its port and the path of its authority's certificate,
//! and has agents run COMMAND until its stdin ends.

use std::io::{self, Write};

use cofferdam_testkit::model::MockModel;

fn main() -> io::Result<()> {
    let command = std::env::args()
        .nth(1)
        .ok_or_else(|| io::Error::other("usage: mock-model COMMAND"))?;
    let model = MockModel::start(&command);
    writeln!(
        io::stdout(),
        "{} {}",
        model.port(),
        model.authority_file().display()
    )?;
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
