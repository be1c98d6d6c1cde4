//! The filter between a tool's output and the model: it masks secret values and omits the diffs of secret files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use super::diff::DiffFilter;
use super::mask::{Masker, MatchKind};
use super::saved_diff::{SecretLineLog, find_secret_lines, read_patch};
use super::variables::{self, Secret};
use crate::config::Config;
use crate::lock::lock;
use crate::permissions::{NamedFiles, Policy};
use crate::{paths, text};

/// The total that is read from the named files to find out whether they contain a match.
const MAX_COMPARED_BYTES: u64 = 16 << 20;
const MAX_CACHED_MATCHES: usize = 1000;
const MAX_LISTED_NAMES: usize = 8;
/// File timestamps lag the clock by up to one scheduler tick.
const TIMESTAMP_LAG: Duration = Duration::from_millis(10);

/// No command has written a file that is older than this.
static FIRST_CALL_TIME: LazyLock<SystemTime> = LazyLock::new(|| SystemTime::now() - TIMESTAMP_LAG);
/// The known values that the model has already read in a source file.
static VALUES_IN_SOURCE: Mutex<BTreeSet<Vec<u8>>> = Mutex::new(BTreeSet::new());

pub struct OutputFilter {
    masker: Masker,
    diff_filter: DiffFilter,
    context: FilterContext,
    /// The variables whose placeholder the command received instead of the value.
    replaced_variables: Vec<String>,
    /// Set for a command that runs the helper.
    pub(super) secret_line_log: Option<SecretLineLog>,
}

struct FilterContext {
    config: Arc<Config>,
    /// Set for a command, whose output can contain a diff.
    working_directory: Option<PathBuf>,
    named: NamedFiles,
    /// Loaded at the first match: whether a command can have copied a secret into the file, and its content.
    contents: Option<Vec<(bool, Vec<u8>)>>,
    exemptions: HashMap<(MatchKind, Vec<u8>), bool>,
    omitted_paths: BTreeSet<PathBuf>,
}

impl OutputFilter {
    /// Text that occurs in one of the `named` files is that file's content, and is not altered.
    pub fn new(config: Arc<Config>, named: NamedFiles, working_directory: Option<PathBuf>) -> Self {
        LazyLock::force(&FIRST_CALL_TIME);
        for (name, value) in &config.env {
            variables::register_variable(name, value);
        }
        let context = FilterContext {
            config,
            working_directory,
            named,
            contents: None,
            exemptions: HashMap::new(),
            omitted_paths: BTreeSet::new(),
        };
        let mut secrets = variables::list_known_secrets();
        secrets.extend(context.list_saved_diff_secrets());
        Self {
            masker: Masker::new(secrets),
            diff_filter: DiffFilter::default(),
            context,
            replaced_variables: Vec::new(),
            secret_line_log: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8], emit: &mut dyn FnMut(&[u8])) {
        let Self { masker, diff_filter, context, secret_line_log, .. } = self;
        if let Some(log) = secret_line_log {
            masker.add_secrets(log.read_new_secrets());
        }
        if context.working_directory.is_none() {
            return masker.push(bytes, &mut |kind, text| context.is_file_content(kind, text), emit);
        }
        let context = std::cell::RefCell::new(context);
        diff_filter.push(bytes, &mut |header, path| context.borrow_mut().omits_diff(header, path), &mut |bytes| {
            masker.push(bytes, &mut |kind, text| context.borrow_mut().is_file_content(kind, text), emit);
        });
    }

    /// Emits the output that was held back because it could have been the start of a secret.
    pub fn flush(&mut self, emit: &mut dyn FnMut(&[u8])) {
        let Self { masker, diff_filter, context, .. } = self;
        let mut rest = Vec::new();
        diff_filter.flush(&mut |header, path| context.omits_diff(header, path), &mut |bytes| rest.extend(bytes));
        masker.push(&rest, &mut |kind, text| context.is_file_content(kind, text), emit);
        masker.flush(&mut |kind, text| context.is_file_content(kind, text), emit);
    }

    /// Filters a complete text. Earlier output must have been flushed.
    pub fn filter_text(&mut self, text: &str) -> String {
        let mut output = Vec::new();
        let Self { masker, context, .. } = self;
        let mut is_exempt = |kind, text: &[u8]| context.is_file_content(kind, text);
        masker.push(text.as_bytes(), &mut is_exempt, &mut |bytes| output.extend(bytes));
        masker.flush(&mut is_exempt, &mut |bytes| output.extend(bytes));
        String::from_utf8_lossy(&output).into_owned()
    }

    pub fn add_omitted_paths(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.context.omitted_paths.extend(paths);
    }

    pub fn add_replaced_variable(&mut self, name: &str) {
        self.replaced_variables.push(name.into());
    }

    /// Tells the model what was omitted or masked, and why.
    pub fn describe_changes(&self) -> Vec<String> {
        let mut notes = describe_omissions(&self.context.config.policy, &self.context.omitted_paths);
        if !self.masker.masked_labels.is_empty() {
            let labels = text::few(self.masker.masked_labels.iter().cloned().collect(), MAX_LISTED_NAMES).join(", ");
            let effect = if self.replaced_variables.is_empty() {
                "Programs still receive the real values.".into()
            } else {
                let names = text::few(self.replaced_variables.clone(), MAX_LISTED_NAMES).join(", ");
                format!(
                    "This read-only command received the placeholder instead of the value of {names}, so its \
                     comparisons, searches, lengths and checksums of that value are not valid."
                )
            };
            notes.push(format!(
                "[Secret values were replaced with placeholders: {labels}. Never write a placeholder to a file. {effect}]"
            ));
        }
        notes
    }
}

/// One note for each reason why the content of some `paths` was omitted. Denied files are counted and not named.
pub fn describe_omissions(policy: &Policy, paths: &BTreeSet<PathBuf>) -> Vec<String> {
    let mut names_by_restriction: BTreeMap<(String, bool), Vec<String>> = BTreeMap::new();
    for path in paths {
        let key = match policy.find_restriction(path) {
            Some(restriction) => (restriction.reason, restriction.is_denied),
            None => ("it links outside the workspace".into(), false),
        };
        names_by_restriction.entry(key).or_default().push(paths::show(path, policy.workspace()));
    }
    let mut notes = Vec::new();
    for ((reason, is_denied), names) in names_by_restriction {
        let files =
            if is_denied { text::count(names.len(), "file") } else { text::few(names, MAX_LISTED_NAMES).join(", ") };
        notes.push(format!("[Omitted the content of {files} ({reason}).]"));
    }
    notes
}

impl FilterContext {
    /// The lines of secret files in the named files that can be saved patches.
    fn list_saved_diff_secrets(&self) -> Vec<Secret> {
        let policy = &self.config.policy;
        let directory = self.working_directory.as_deref().unwrap_or(policy.workspace());
        let mut is_secret = |_: &[u8], path: &Path| {
            let root = paths::repository(directory).unwrap_or(directory);
            policy.must_omit(&paths::tidy(&root.join(path)), &self.named.approved)
        };
        let is_recent = |path: &&PathBuf| {
            path.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| time >= *FIRST_CALL_TIME)
        };
        let mut secrets = Vec::new();
        for path in self.named.outputs.iter().chain(self.named.sources.iter().filter(is_recent)) {
            if let Some(patch) = read_patch(path) {
                secrets.extend(find_secret_lines(&patch, &mut is_secret));
            }
        }
        secrets
    }

    fn omits_diff(&mut self, header: &[u8], path: &Path) -> bool {
        let Some(directory) = &self.working_directory else { return false };
        let policy = &self.config.policy;
        let root = paths::repository(directory).unwrap_or(directory);
        let path = paths::tidy(&root.join(path));
        let is_omitted = policy.must_omit(&path, &self.named.approved)
            && !self.load_contents().iter().any(|(is_recent, content)| !is_recent && contains(content, header));
        if is_omitted {
            self.omitted_paths.insert(path);
        }
        is_omitted
    }

    fn is_file_content(&mut self, kind: MatchKind, text: &[u8]) -> bool {
        if self.named.approved.is_empty() && self.named.sources.is_empty() {
            return false;
        }
        let key = (kind, text.to_vec());
        if let Some(is_exempt) = self.exemptions.get(&key) {
            return *is_exempt;
        }
        let accepts_recent = kind == MatchKind::UrlCredential || lock(&VALUES_IN_SOURCE).contains(text);
        let mut contents = self.load_contents().iter();
        let is_exempt = contents.any(|(is_recent, content)| (accepts_recent || !is_recent) && contains(content, text));
        if is_exempt && kind == MatchKind::KnownValue {
            lock(&VALUES_IN_SOURCE).insert(text.into());
        }
        if self.exemptions.len() < MAX_CACHED_MATCHES {
            self.exemptions.insert(key, is_exempt);
        }
        is_exempt
    }

    fn load_contents(&mut self) -> &[(bool, Vec<u8>)] {
        self.contents.get_or_insert_with(|| {
            let mut contents = Vec::new();
            let mut remaining_bytes = MAX_COMPARED_BYTES;
            for path in self.named.approved.iter().chain(&self.named.sources) {
                let Some(metadata) = path.metadata().ok().filter(|metadata| metadata.is_file()) else { continue };
                let Ok(file) = std::fs::File::open(path) else { continue };
                let mut content = Vec::new();
                remaining_bytes -= file.take(remaining_bytes).read_to_end(&mut content).unwrap_or(0) as u64;
                let is_old = metadata.modified().is_ok_and(|time| time < *FIRST_CALL_TIME);
                contents.push((!is_old && !self.named.approved.contains(path), content));
            }
            contents
        })
    }
}

fn contains(content: &[u8], text: &[u8]) -> bool {
    memchr::memmem::find(content, text).is_some()
}
