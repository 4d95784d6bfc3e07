//! `cofferdam feature test`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use cofferdam_authoring::{Choice, Collection, Runner, Told};
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Budget, Composer};
use cofferdam_launch::flags::BuildingFlags;
use cofferdam_registry::{Freshness, Store};

use crate::build_progress::Progress;
use crate::context::Context;
use crate::{answers, output};

/// Build the Features in DIR/src, and run the scripts in DIR/test in the images
#[derive(Debug, clap::Args)]
pub(super) struct Test {
    /// The collection's folder
    #[arg(default_value = ".", value_name = "DIR")]
    collection: PathBuf,
    /// Run only a Feature's tests, or one of them: ID/test, ID/duplicate or ID/SCENARIO
    #[arg(long, value_name = "ID[/TEST]")]
    only: Vec<String>,
    /// The base of each test that names none [default: debian:trixie-slim]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Use --base in place of the images that scenarios name, too
    #[arg(long, requires = "base")]
    base_for_scenarios: bool,
    /// The user that runs each test that names none [default: the image's]
    #[arg(long, value_name = "USER")]
    remote_user: Option<String>,
    /// Grant the privileged, capAdd and securityOpt that a test's container asks for
    #[arg(long)]
    grant_privileges: bool,
    /// Stop a test once its container has run this long
    #[arg(long, value_name = "SECS", default_value = "1800", value_parser = crate::verbs::build::seconds)]
    timeout: Duration,
    /// Print the tests' names, and run none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    building: BuildingFlags,
}

impl Test {
    pub(super) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let Self {
            only,
            base,
            base_for_scenarios,
            remote_user,
            ..
        } = self;
        let collection = Collection::open(&self.collection)?;
        let cases = cofferdam_authoring::cases(
            &collection,
            &Choice {
                only,
                base,
                base_for_scenarios,
                remote_user,
            },
        )?;
        if self.dry_run {
            let names = cases.iter().map(|case| answers::Test {
                name: &case.name,
                passed: None,
                error: None,
            });
            match context.json {
                true => output::json(&answers::Tested {
                    tests: &Vec::from_iter(names),
                }),
                false => output::lines(names.map(|test| test.name)),
            }
            return Ok(ExitCode::SUCCESS);
        }

        let (runtime, folders) = (context.runtime()?, context.folders()?);
        let (builder, settings) = (
            runtime.builder()?,
            self.building.settings(Budget::default()),
        );
        let runner = Runner {
            collection: &collection,
            builder,
            store: &Store::new(&folders.cache, Freshness::Cached),
            build: &|recipe| {
                let progress = Progress::new(self.building.progress, context.json);
                let built =
                    Composer::new(builder, &folders, &settings, &|event| progress.show(&event))
                        .build(recipe);
                progress.finish(built.is_ok());
                Ok(built?)
            },
            tell: &|told| tell(&told, context.json),
            grant_privileges: self.grant_privileges,
            limit: self.timeout,
        };
        let mut verdicts = Vec::new();
        for case in &cases {
            tell(
                &Told::Notice(format!("testing {}", case.name)),
                context.json,
            );
            let error = runner.run(case).err();
            if !context.json {
                if let Some(failure) = &error {
                    output::failure(failure, false);
                }
                output::line(format_args!(
                    "{} {}",
                    if error.is_none() { "passed" } else { "FAILED" },
                    case.name
                ));
            }
            verdicts.push(answers::Test {
                name: &case.name,
                passed: Some(error.is_none()),
                error,
            });
        }
        if context.json {
            output::json(&answers::Tested { tests: &verdicts });
        }
        Ok(if verdicts.iter().all(|verdict| verdict.error.is_none()) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn tell(told: &Told<'_>, as_json: bool) {
    match told {
        Told::Notice(text) if as_json => output::json_notice(&answers::TestEvent::Notice { text }),
        Told::Output(line) if as_json => output::json_notice(&answers::TestEvent::Output { line }),
        Told::Notice(text) => output::notice(text),
        Told::Output(line) => output::notice(format_args!("  {line}")),
    }
}
