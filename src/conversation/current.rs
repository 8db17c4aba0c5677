//! The conversation that is in use: its history and its log, kept in step.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use super::log::{Durability, Log};
use super::pieces::Packer;
use super::{
    Contents, FORMAT, History, Line, Record, References, Saved, Source, fork, record, store,
    upgrade,
};
use crate::config::{Config, Mode, Saving, Secrets, Unfilled};
use crate::json::Body;
use crate::platform::files;
use crate::protocol::{Message, Reporter, ToolCall};

/// A conversation that can be added to. Calls that run together share it, so nothing that it lends may be held
/// across an `await`, or while a record is added.
///
/// A helper's conversation has a history of its own, and shares the file and all the rest with the one that it helps.
pub struct Conversation {
    pub id: String,
    history: RefCell<History>,
    helped: Option<Helped>,
    /// None where nothing is ever read back.
    log: Option<Arc<Mutex<Log>>>,
    packer: Rc<RefCell<Packer>>,
    /// For each server, the version of its tools whose definitions are in the log.
    logged_tools: Rc<RefCell<HashMap<String, u64>>>,
    /// The placeholders that stand in the history for secrets that are not known.
    pub unfilled: Rc<RefCell<Unfilled>>,
    /// Whether this process has made a call that is not read-only.
    has_changed_something: Rc<Cell<bool>>,
    /// The digests of the tools and servers that are approved for this conversation.
    approved: Rc<RefCell<BTreeMap<String, String>>>,
    /// Held while the user is asked about a call, since the answer may settle another helper's call too.
    pub approving: Rc<tokio::sync::Mutex<()>>,
    /// What the calls that were cancelled had reported, by their ids, until they are given a result.
    pub last_progress: RefCell<HashMap<String, String>>,
    /// The model has been told of each server that was started again before this.
    pub told_of_restarts: Cell<Instant>,
    secrets: Secrets,
    reporter: Reporter,
}

/// The conversation that a helper works for, and the call by which it does.
struct Helped {
    conversation: Rc<Conversation>,
    call_id: String,
}

impl Conversation {
    /// A new conversation in `folder`. Its file is made when the first message is added.
    pub fn new(folder: &Path, config: &Config, reporter: &Reporter) -> Self {
        let (id, path) = store::new_place(&config.folders.conversations());
        let log = match config.options.saving {
            Saving::On => Log::create(path),
            Saving::Off => Log::default(),
        };
        Self::begin(log, id, folder, config, reporter)
    }

    /// One whose log stays in memory.
    pub fn unsaved(folder: &Path, config: &Config, reporter: &Reporter) -> Self {
        let (id, _) = store::new_place(&config.folders.conversations());
        Self::begin(Log::default(), id, folder, config, reporter)
    }

    fn begin(log: Log, id: String, folder: &Path, config: &Config, reporter: &Reporter) -> Self {
        let conversation = Self::over(Some(log), id, config, reporter);
        conversation.stage_header(folder, config);
        conversation
    }

    /// One that keeps no log, for calls that belong to no conversation.
    pub fn unlogged(config: &Config, reporter: &Reporter) -> Self {
        Self::over(None, String::new(), config, reporter)
    }

    /// Opens a saved conversation, with its secrets put back.
    pub fn resume(saved: &Saved, config: &Config, reporter: &Reporter) -> Result<Self> {
        let references = References::FilledFrom(&config.secrets);
        let (log, contents) = match config.options.saving {
            Saving::On => Log::open(&saved.path, references)?,
            Saving::Off => {
                let (bytes, contents) = saved.read_whole(references)?;
                (Log::in_memory(bytes), contents)
            }
        };
        if let Some(warning) = contents.damage_warning(&saved.path) {
            reporter.warn(warning);
        }
        let conversation = Self::over(Some(log), saved.id.clone(), config, reporter);
        if contents.lines.is_empty() {
            conversation.stage_header(&config.folders.working, config);
        }
        conversation.restore(contents);
        Ok(conversation)
    }

    /// A new conversation that has this one's first `turns`, and knows what the later ones have changed.
    pub fn fork(&self, turns: usize, config: &Config) -> Result<Self> {
        ensure!(
            self.path().is_some(),
            "this conversation is not being saved, so a fork would lose it."
        );
        let history = self.history();
        let (id, path) = store::new_place(&config.folders.conversations());
        let first_left_out = history.turns().get(turns).map(|turn| turn.ordinal);
        let bytes = fork::start_of(&self.stored()?, first_left_out, &id)?;
        let contents = record::parse(&bytes, &id, References::FilledFrom(&config.secrets))?;
        let mut log = Log::in_memory(bytes);
        log.path = Some(path);
        let fork = Self::over(Some(log), id, config, &self.reporter);
        fork.restore(contents);
        // The arguments of those changes may hold any of it.
        for source in history.local_data() {
            fork.add_local_data(source.clone());
        }
        fork.unfilled.replace(self.unfilled.borrow().clone());
        fork.change_approved(|digests| digests.clone_from(&self.approved()));
        let (from, changes) = (self.id.clone(), history.changes_after(turns));
        fork.stage(Record::Fork { from, changes });
        // The turns that are left out may have switched the model or the agent, which stay as they are.
        if let Some(latest) = history.destination() {
            let (model, url) = (latest.model.clone(), latest.url.clone());
            fork.stage(Record::Model { model, url });
        }
        if let Some(name) = history.agent().map(String::from) {
            fork.stage(Record::Agent { name });
        }
        fork.sync();
        if let Some(log) = &fork.log {
            log.lock().mark_as_latest();
        }
        Ok(fork)
    }

    fn over(log: Option<Log>, id: String, config: &Config, reporter: &Reporter) -> Self {
        Self {
            id,
            history: RefCell::default(),
            log: log.map(Log::register),
            helped: None,
            packer: Rc::default(),
            logged_tools: Rc::default(),
            unfilled: Rc::default(),
            has_changed_something: Rc::default(),
            approved: Rc::default(),
            approving: Rc::default(),
            last_progress: RefCell::default(),
            told_of_restarts: Instant::now().into(),
            secrets: config.secrets.clone(),
            reporter: reporter.clone(),
        }
    }

    /// Takes over what decides on the calls of `parent`, whose data may come here in a task's words.
    pub fn inherit(&mut self, parent: &Self) {
        let sources = parent.history().local_data().to_vec();
        for source in sources {
            self.add_local_data(source);
        }
        self.unfilled = parent.unfilled.clone();
        self.approved = parent.approved.clone();
        self.approving = parent.approving.clone();
    }

    /// The conversation of the helper that `call` starts. One that was stopped at the same task goes on.
    pub fn for_helper(self: &Rc<Self>, call: &ToolCall, config: &Config) -> Self {
        let id = format!("{}/{}", self.id, call.id);
        let mut helper = Self::over(None, id, config, &self.reporter);
        helper.helped = Some(Helped {
            conversation: self.clone(),
            call_id: call.id.clone(),
        });
        helper.log.clone_from(&self.log);
        helper.packer = self.packer.clone();
        helper.logged_tools = self.logged_tools.clone();
        helper.has_changed_something = self.has_changed_something.clone();
        helper.inherit(self);
        let earlier = self.history().inheritance_of(call);
        for record in earlier.unwrap_or_default() {
            helper.stage(record);
        }
        let tools = self.history().found_tools().to_vec();
        if !tools.is_empty() {
            helper.stage(Record::Found { tools });
        }
        helper
    }

    fn stage_header(&self, folder: &Path, config: &Config) {
        self.stage(Record::Conversation {
            format: FORMAT,
            id: self.id.clone(),
            folder: folder.to_string_lossy().into(),
            scripted: config.options.mode == Mode::OneAnswer,
            masked: false,
        });
    }

    fn restore(&self, contents: Contents) {
        let unnamed_sources = upgrade::unnamed_sources(&contents);
        for line in contents.lines {
            match &line.record {
                Record::Request { body, .. } => self.packer.borrow_mut().restore(body),
                Record::Approvals { digests } => self.approved.borrow_mut().clone_from(digests),
                _ => {}
            }
            self.history.borrow_mut().apply_line(&line);
        }
        for source in unnamed_sources {
            self.add_local_data(source);
        }
        // A task may still have a result to collect. If it is not collected, the next record closes its call.
        if self.history().open_tasks().is_empty() {
            self.history.borrow_mut().close_open_calls();
        }
        if let Some(placeholder) = contents.unfilled.iter().next() {
            self.reporter.warn(format!(
                "This conversation holds {placeholder} in place of a secret that has changed, or cannot be checked. A call that holds it will not be sent."
            ));
        }
        self.unfilled.replace(contents.unfilled);
    }

    pub fn history(&self) -> Ref<'_, History> {
        self.history.borrow()
    }

    /// Its file, if it is being saved.
    pub fn path(&self) -> Option<PathBuf> {
        self.log.as_ref()?.lock().path.clone()
    }

    /// The id, if there is a file to resume by it.
    pub fn saved_id(&self) -> Option<String> {
        self.path()?.exists().then(|| self.id.clone())
    }

    /// Names the conversation in the lists.
    pub fn set_title(&self, title: &str) -> Result<()> {
        let log = self
            .path()
            .context("this conversation is not being saved.")?;
        self.sync();
        files::replace(&store::title_file(&log), &*self.secrets.mask(title))
    }

    /// Where the binary content of results is saved, if the conversation is.
    pub fn files_folder(&self) -> Option<PathBuf> {
        Some(store::files_folder(&self.path()?))
    }

    /// Adds a record, which reaches the file with the next one that is appended.
    pub fn stage(&self, record: Record) {
        self.history.borrow_mut().apply(&record);
        if matches!(&record, Record::Call(call) if !call.read_only) {
            self.has_changed_something.set(true);
        }
        let mut line = Line::now(record);
        if let Some(Helped {
            conversation,
            call_id,
        }) = &self.helped
        {
            line.helper = Some(call_id.clone());
            conversation.history.borrow_mut().apply_line(&line);
        }
        if let Some(log) = &self.log {
            log.lock().push(line.to_stored(&self.secrets));
        }
    }

    /// Adds a record, and writes it.
    pub fn append(&self, record: Record) {
        self.stage(record);
        self.save(Durability::Written);
    }

    pub fn add_message(&self, message: Message) {
        let message = message.into();
        self.append(Record::Message { message });
    }

    /// Records that data from `source` has come in, unless some has before.
    pub fn add_local_data(&self, source: Source) {
        if !self.history().local_data().contains(&source) {
            self.stage(Record::LocalData { source });
        }
    }

    pub fn approved(&self) -> Ref<'_, BTreeMap<String, String>> {
        self.approved.borrow()
    }

    /// Returns whether `change` made a difference, which is then on the disk.
    pub fn change_approved(&self, change: impl FnOnce(&mut BTreeMap<String, String>)) -> bool {
        let mut digests = self.approved().clone();
        change(&mut digests);
        let has_changed = self.approved.replace(digests.clone()) != digests;
        if has_changed {
            self.stage(Record::Approvals { digests });
            self.sync();
        }
        has_changed
    }

    /// Records a server's tools, unless this version of them is recorded already.
    pub fn add_tools<'a>(
        &self,
        server: &str,
        version: u64,
        tools: impl Iterator<Item = &'a Value>,
    ) {
        let known = self
            .logged_tools
            .borrow_mut()
            .insert(server.into(), version);
        if self.log.is_some() && known != Some(version) {
            self.stage(Record::Tools {
                server: server.into(),
                definitions: tools.cloned().collect(),
            });
        }
    }

    /// Records a request, storing only the parts of it that are new.
    pub fn add_request(&self, model: &str, url: &str, is_summary: bool, body: &Body) {
        let body = self.packer.borrow_mut().pack(body);
        self.append(Record::Request {
            model: model.into(),
            url: url.into(),
            is_summary,
            body,
        });
    }

    /// Makes what is written survive a loss of power too.
    pub fn sync(&self) {
        self.save(Durability::Synced);
    }

    fn save(&self, durability: Durability) {
        let Some(log) = &self.log else { return };
        let mut log = log.lock();
        let was_behind = log.is_behind;
        match log.write(durability) {
            Err(error) if !was_behind => self.reporter.warn(format!(
                "The conversation cannot be saved to {}: {error}. It goes on, and is saved once that is mended.",
                log.path.clone().unwrap_or_default().display()
            )),
            Ok(()) if was_behind => {
                self.secrets.save_key();
                self.reporter.notice("The conversation is being saved again, and nothing is missing.");
            }
            _ => {}
        }
    }

    /// Whether the file may lack a call that changed something, or its result.
    pub fn lacks_change(&self) -> bool {
        let is_behind = self.log.as_ref().is_some_and(|log| log.lock().is_behind);
        is_behind && self.has_changed_something.get()
    }

    /// Every line so far, as it is stored.
    pub fn lines(&self) -> Result<Vec<Line>> {
        Ok(record::parse(&self.stored()?, &self.id, References::Kept)?.lines)
    }

    /// The log so far, as a file has it.
    pub fn stored(&self) -> Result<Vec<u8>> {
        let log = self.log.as_ref().context("nothing is logged here.")?;
        let bytes = log.lock().read_back();
        bytes.context("cannot read the conversation")
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        if self.helped.is_some() {
            return;
        }
        self.secrets.save_key();
        if let Some(Err(error)) = self.log.as_ref().map(|log| log.lock().catch_up()) {
            let id = &self.id;
            self.reporter.warn(format!(
                "The end of conversation {id} could not be saved: {error}"
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Role;

    const VERSION_1: &[u8] = include_bytes!("../../tests/fixtures/conversation-v1.jsonl");

    #[test]
    fn a_log_cut_at_any_byte_opens_with_all_that_was_complete() {
        let whole = record::parse(VERSION_1, "fixture", References::Kept)
            .unwrap()
            .lines;
        for cut in 0..=VERSION_1.len() {
            let contents = record::parse(&VERSION_1[..cut], "fixture", References::Kept).unwrap();
            let complete = VERSION_1[..(cut + 1).min(VERSION_1.len())]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count();
            assert_eq!(contents.lines, whole[..complete], "at {cut}");
            assert!(contents.damaged.is_empty(), "at {cut}");

            let mut history = History::default();
            contents
                .lines
                .iter()
                .for_each(|line| history.apply(&line.record));
            history.close_open_calls();
            for round in history
                .for_model()
                .chunk_by(|_, next| next.role == Role::Tool)
            {
                let answered: Vec<_> = round
                    .iter()
                    .filter_map(|message| message.call_id.as_ref())
                    .collect();
                assert_eq!(
                    round[0].calls().map(|call| &call.id).collect::<Vec<_>>(),
                    answered,
                    "at {cut}"
                );
            }
        }
    }
}
