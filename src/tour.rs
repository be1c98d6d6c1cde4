//! The tour's sample project, and the settings that keep the tour apart from all that is the person's.

use anyhow::{Context as _, Result};

use crate::config::Config;
use crate::model::Protocol;

const PROJECT: [(&str, &str); 5] = [
    ("README.md", include_str!("../assets/tour/project/README.md")),
    ("price.sh", include_str!("../assets/tour/project/price.sh")),
    ("test.sh", include_str!("../assets/tour/project/test.sh")),
    ("notes/ideas.md", include_str!("../assets/tour/project/notes/ideas.md")),
    ("notes/suppliers.md", include_str!("../assets/tour/project/notes/suppliers.md")),
];

/// All of the tour goes with the directory.
pub fn set_up() -> Result<(Config, tempfile::TempDir)> {
    let write = || {
        let dir = tempfile::Builder::new().prefix("triptych-tour-").tempdir()?;
        crate::store::create_private_dir(&dir.path().join("shop/notes"))?;
        PROJECT.iter().try_for_each(|(name, text)| std::fs::write(dir.path().join("shop").join(name), text))?;
        std::io::Result::Ok(dir)
    };
    let dir = write().context("Cannot make the tour's temporary project")?;
    let mut config = Config::apart(&dir.path().join("shop"), &dir.path().canonicalize()?.join("own"))?;
    config.providers.0.clear();
    config.providers.entry("tour").protocol = Protocol::Scripted;
    config.model = "tour/scripted".into();
    Ok((config, dir))
}
