//! Progress on standard error: a bar in a terminal, and one line for each task in a log.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use vicugna_api::{Progress, hub};

use crate::terminal::{inert, note};

const DOWNLOAD: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
const WORK: &str = "{msg} {wide_bar} {percent}% {eta}";

/// Shows one task at a time, and is wiped when dropped.
#[derive(Default)]
pub struct Bar {
    task: Option<(String, ProgressBar)>,
}

impl Bar {
    pub fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Quantizing { done, total } => self.advance("quantising".to_owned(), WORK, done, total),
            Progress::Hub(progress) => self.show_hub(progress),
        }
    }

    pub fn show_hub(&mut self, progress: hub::Progress) {
        use hub::Progress::{Copying, Downloading, Retrying, Waiting};
        match progress {
            Downloading { file, done, total } => self.advance(format!("downloading {file}"), DOWNLOAD, done, total),
            Copying { file, done, total } => self.advance(format!("copying {file}"), DOWNLOAD, done, total),
            Waiting { file } => self.say(format!("waiting for another process, which is fetching {file}")),
            Retrying { file, cause, pause } => self.say(format!("{file}: {cause}; trying again in {pause:.1?}")),
        }
    }

    fn advance(&mut self, task: String, template: &str, done: u64, total: u64) {
        self.task.take_if(|(current, _)| *current != task);
        let (_, bar) = self.task.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
            if bar.is_hidden() {
                note(&task);
            }
            let bar = bar.with_message(inert(&task).into_owned()).with_position(done);
            // What an earlier try fetched says nothing of the speed.
            bar.reset_eta();
            (task, bar)
        });
        bar.set_position(done);
    }

    fn say(&mut self, message: String) {
        self.task = None;
        note(message);
    }
}
