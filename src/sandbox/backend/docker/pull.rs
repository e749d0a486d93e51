//! Fetches an image that the engine lacks.

use std::collections::BTreeMap;
use std::fmt;

use bollard::query_parameters::CreateImageOptionsBuilder;
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::engine::{Engine, cannot_start, cause};
use crate::problem::Problem;

const BAR: u64 = 24;

/// Bytes downloaded, of those that are known of so far.
pub struct Download<'a> {
    image: &'a str,
    done: u64,
    total: u64,
}

impl Download<'_> {
    pub fn percent(&self) -> u64 {
        (self.done.saturating_mul(100)).checked_div(self.total).unwrap_or(0).min(100)
    }
}

impl fmt::Display for Download<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filled = self.percent() * BAR / 100;
        let bar = "█".repeat(filled as usize) + &"░".repeat((BAR - filled) as usize);
        write!(f, "pulling {} {bar} {:>3}% of {} MB", self.image, self.percent(), self.total >> 20)
    }
}

impl Engine {
    /// Does nothing if the image is there.
    pub fn pull(
        &self,
        image: &str,
        stop: &CancellationToken,
        report: &mut (dyn FnMut(Download) + Send),
    ) -> Result<(), Problem> {
        if self.variables_of(image)?.is_some() {
            return Ok(());
        }
        // Without a tag, the engine would pull every one.
        let is_tagged = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
        let name = if is_tagged { image.to_owned() } else { format!("{image}:latest") };
        let pulled = self.run(async |docker| {
            let mut news = docker.create_image(
                Some(CreateImageOptionsBuilder::new().from_image(&name).build()),
                None,
                None,
            );
            let mut layers = BTreeMap::new();
            while let Some(item) =
                stop.run_until_cancelled(news.next()).await.flatten().transpose()?
            {
                let layer: &mut (u64, u64) = layers.entry(item.id).or_default();
                match (item.status.as_deref(), item.progress_detail) {
                    (Some("Downloading"), Some(detail)) => {
                        *layer = [detail.current, detail.total]
                            .map(|bytes| bytes.unwrap_or(0).max(0) as u64)
                            .into()
                    }
                    (Some("Download complete" | "Pull complete"), _) => layer.0 = layer.1,
                    _ => {}
                }
                let (done, total) = layers.values().fold((0u64, 0u64), |sum, layer| {
                    (sum.0.saturating_add(layer.0), sum.1.saturating_add(layer.1))
                });
                report(Download { image, done, total });
            }
            Ok(())
        });
        pulled.map_err(|error| {
            cannot_start(format!(
                "the engine has no image {image}, and cannot pull it: {}",
                cause(&error)
            ))
            .fix(format!(
                "correct its name in the config, or if it needs a login, run: docker pull {image}"
            ))
        })
    }
}
