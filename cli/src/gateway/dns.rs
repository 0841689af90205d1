use anyhow::Result;
use clap::Args;

use super::Dir;
use crate::output::{self, say};

#[derive(Args)]
#[command(
    after_help = "With these in the zone, others can give the domain to `aep peer add` and `aep list follow`."
)]
pub(crate) struct Dns {
    #[command(flatten)]
    dir: Dir,
    /// The domain that should lead to this Gateway [default: the host in its URL]
    domain: Option<String>,
    /// Print the records as a JSON array
    #[arg(long)]
    json: bool,
}

impl Dns {
    pub(crate) fn run(self) -> Result<()> {
        let records = self.dir.folder().dns_records(self.domain.as_deref())?;
        Ok(if self.json {
            output::json(&records)
        } else {
            records.iter().try_for_each(|record| say!("{record}"))
        }?)
    }
}
