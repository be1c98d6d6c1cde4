//! What changes in one file, line by line.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub path: String,
    pub creates: bool,
    /// What the lines do not show: `deleted`, `mode 644 → 755`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
    pub hunks: Vec<Vec<DiffLine>>,
    /// Set if the hunks are only part of it, or have lines shortened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Box<Extent>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub added: usize,
    pub removed: usize,
    /// Lines that the hunks lack, unchanged ones too.
    pub left_out: usize,
    pub has_shortened: bool,
    /// Of the added and removed lines that are left out or shortened.
    #[serde(skip)]
    pub hash: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffLine {
    pub change: Change,
    /// In the old file for a removed line, else in the new one.
    pub number: usize,
    /// With its line ending, if it has one.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Kept,
    Removed,
    Added,
}

impl Diff {
    /// The path as an `UndoState` has it.
    pub fn get_key(&self) -> &str {
        self.path.trim_end_matches('/')
    }

    fn changes(&self) -> impl Iterator<Item = (Change, &str)> {
        let changed = self.hunks.iter().flatten().filter(|line| line.change != Change::Kept);
        changed.map(|line| (line.change, line.text.as_str()))
    }

    /// Whether both add and remove the same lines, wherever in the file those have moved.
    pub fn same_changes(&self, other: &Self) -> bool {
        let hidden = |diff: &Self| diff.whole.as_ref().map(|whole| whole.hash);
        self.creates == other.creates && hidden(self) == hidden(other) && self.changes().eq(other.changes())
    }

    fn cuts(&self) -> impl Iterator<Item = String> {
        let shown: usize = self.hunks.iter().map(Vec::len).sum();
        let cuts = self.whole.iter().flat_map(move |whole| {
            [
                (whole.left_out > 0).then(|| format!("{shown} of {} lines", shown + whole.left_out)),
                whole.has_shortened.then(|| "long lines shortened".into()),
            ]
        });
        cuts.flatten()
    }

    /// What stands after the path: `about`, and how the hunks are cut.
    pub fn caption(&self) -> String {
        let about = Some(self.about.clone()).filter(|about| !about.is_empty());
        about.into_iter().chain(self.cuts()).collect::<Vec<_>>().join(" · ")
    }

    pub fn cut_notice(&self) -> Option<String> {
        self.whole.as_ref().map(|_| format!("Too large to show whole: {}.", self.cuts().collect::<Vec<_>>().join(", ")))
    }

    pub fn summary(&self) -> String {
        Self::total(std::slice::from_ref(self))
    }

    pub fn total(all: &[Self]) -> String {
        let counts = all.iter().map(|diff| {
            let count = |kind| diff.changes().filter(|(change, _)| *change == kind).count();
            diff.whole
                .as_ref()
                .map_or_else(|| (count(Change::Added), count(Change::Removed)), |all| (all.added, all.removed))
        });
        let (added, removed) = counts.fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
        format!("+{added} −{removed}")
    }
}

impl std::fmt::Display for Diff {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "{}", format!("{}  {}", self.path, self.caption()).trim_end())?;
        for hunk in &self.hunks {
            writeln!(f, "@@ line {}", hunk.first().map_or(0, |line| line.number))?;
            for line in hunk {
                let sign = match line.change {
                    Change::Kept => ' ',
                    Change::Removed => '-',
                    Change::Added => '+',
                };
                writeln!(f, "{sign}{}", line.text.trim_end_matches(['\r', '\n']))?;
            }
        }
        Ok(())
    }
}
