//! Writes Features into a scratch project.

use serde_json::Value;

use crate::Scratch;

impl Scratch {
    /// Writes the Feature `work/FOLDER`. Its id is the folder's name, unless `metadata` has one.
    pub fn write_feature(&self, folder: &str, mut metadata: Value, install: &str) {
        let id = folder.rsplit('/').next().unwrap();
        metadata
            .as_object_mut()
            .unwrap()
            .entry("id")
            .or_insert(id.into());
        self.write(
            format!("work/{folder}/devcontainer-feature.json"),
            format!("{metadata:#}"),
        );
        self.write(
            format!("work/{folder}/install.sh"),
            format!("#!/bin/sh\nset -eu\n{install}\n"),
        );
    }
}
