//! One line on standard error that shows what a command is doing. It is drawn only on a terminal.

use std::{sync::LazyLock, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};

use crate::model::Resource;

static LINE: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}");
    ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
});

pub fn show(message: String) {
    LINE.set_message(message);
    LINE.enable_steady_tick(Duration::from_millis(200));
}

pub fn show_list(resource: &Resource, objects: usize) {
    show(format!("reading {}: {objects}", resource.name));
}

/// Before anything else is printed.
pub fn clear() {
    LINE.finish_and_clear();
}
